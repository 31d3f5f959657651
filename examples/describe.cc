// Describes pictures, all in one batch.
//
//   ./describe MODEL PICTURE...
#include <culet/culet.hpp>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: describe MODEL PICTURE...\n";
    return 2;
  }
  const culet::Engine engine(argv[1]);
  std::vector<culet::Request> requests;
  for (int i = 2; i < argc; ++i) {
    requests.emplace_back(engine, R"({"temperature": 0, "max_tokens": 200})")
        .AddMessage("user")
        .AddMedia(CULET_MEDIA_IMAGE, argv[i])
        .AddText("Describe this image.")
        .Start();
  }
  for (culet::Request& request : requests) std::cout << culet::View(request.Wait().text) << '\n';
  return 0;
} catch (const culet::Error& error) {
  std::cerr << "describe: " << error.what() << '\n';
  return 1;
}
