/* Streams the answer to a question.
 *
 *   cc ask.c $(pkg-config --cflags --libs culet) -o ask
 *   ./ask sample "Why is the sky blue?" */
#include <culet/culet.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: ask MODEL QUESTION\n");
    return 2;
  }
  culet_engine* engine = NULL;
  culet_request* request = NULL;
  const culet_delta* delta = NULL;

  culet_status status = culet_engine_open(argv[1], NULL, NULL, NULL, &engine);
  if (!status) status = culet_request_new(engine, "{\"temperature\": 0}", &request);
  if (!status) status = culet_request_add_message(request, "user");
  if (!status) status = culet_request_add_text(request, argv[2]);
  if (!status) status = culet_request_start(request);
  while (!status && !(status = culet_request_next(request, CULET_NO_TIMEOUT, &delta)) && delta) {
    fwrite(delta->text.data, 1, delta->text.size, stdout);
    fflush(stdout);
  }
  if (status) {
    fprintf(stderr, "ask: %s\n", culet_last_error());
  } else {
    putchar('\n');
  }

  culet_request_free(request);
  culet_engine_close(engine);
  return status ? 1 : 0;
}
