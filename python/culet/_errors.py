class Error(Exception):
    """A model, a request, a media file or the machine is at fault."""


class WrongCallError(Error, ValueError):
    """An option is wrong, or the engine is closed."""


class TooLongError(Error):
    """The request can never fit the context or the memory budget."""


class BusyError(Error):
    """Too many requests wait. Try again later."""


# By culet_status.
BY_STATUS = {1: Error, 2: WrongCallError, 3: TooLongError, 4: BusyError, 5: MemoryError}
