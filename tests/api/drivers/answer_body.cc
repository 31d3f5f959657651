// answer_body MODEL OPTIONS < BODY
//
// Runs a body through the C API. Prints the prompt's length and the first token's alternatives as
// JSON, or else the error.
#include <culet/culet.h>

#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string body(std::istreambuf_iterator<char>(std::cin), {});
  culet_engine* engine = nullptr;
  culet_request* request = nullptr;
  const culet_reply* reply = nullptr;
  const bool answered =
      culet_engine_open(argv[1], argv[2], nullptr, nullptr, &engine) == CULET_OK &&
      culet_request_new(engine, body.c_str(), &request) == CULET_OK &&
      culet_request_start(request) == CULET_OK &&
      culet_request_wait(request, -1, &reply) == CULET_OK;
  if (answered) {
    std::printf("[%d, [", reply->prompt_tokens);
    for (size_t i = 0; i < reply->tokens[0].top_count; ++i) {
      const culet_alternative& other = reply->tokens[0].top[i];
      std::printf("%s[%d, %.9g]", i > 0 ? ", " : "", other.id, other.logprob);
    }
    std::puts("]]");
  } else {
    std::fputs(culet_last_error(), stderr);
  }
  culet_request_free(request);
  culet_engine_close(engine);
  return answered ? 0 : 1;
}
