culet_module(backend culet_tensor)
culet_module(backend/cpu culet_backend)
