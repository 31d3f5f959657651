// Prints what scripts/write_generated.py needs of the tables, as one JSON object.
#include "frontend/model_options.h"
#include "server/routes.h"

namespace {

template <typename Target>
culet::Json Schemas(const culet::FieldTable<Target>& table) {
  culet::Json schemas;
  for (const auto& [spec, store] : table) {
    if (store != nullptr) schemas[std::string(spec.name)] = culet::FieldSchema(spec);
  }
  return schemas;
}

}  // namespace

int main() try {
  fmt::print("{}\n", culet::DumpJson({{"openapi", culet::server::OpenApiDocument()},
                                      {"options", Schemas(culet::ModelFields())},
                                      {"fields", Schemas(culet::ChatFields())}}));
  return 0;
} catch (const std::exception&) {
  return 1;
}
