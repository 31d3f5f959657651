// Puts the tests of tests/backend/operations on every instruction set that this CPU runs.
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/isa.h"
#include "backend/operations/harness.h"
#include "base/error.h"

namespace culet {

std::vector<std::string> TestedBackends() { return cpu::SupportedIsaNames(); }

std::unique_ptr<Backend> MakeTestedBackend(const std::string& name, Program program,
                                           const BackendOptions& options) {
  BackendOptions forced = options;
  forced.isa = name;
  return MakeCpuBackend(std::move(program), forced);
}

TEST(InstructionSets, AnImpossibleOneIsAnError) { EXPECT_THROW(cpu::KernelsFor("mmx"), Error); }

}  // namespace culet
