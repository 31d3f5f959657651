#include "backend/cuda/plan_writer.h"

#include <algorithm>

namespace culet::cuda {
namespace {

// Each may be followed by a store of every form.
constexpr int kMaxLinks = kMaxInstructions / 4;

int UsualRun(int width) { return width <= kMaxChainRun ? width : kMaxChainRun / 4; }

int BytesOfRow(Form form, int width) {
  if (form == Form::kFloats) return FloatStride(width) * static_cast<int>(sizeof(float));
  return form == Form::kBytes ? ByteRowBytes(width) : Bf16RowBytes(width);
}

}  // namespace

PlanWriter::PlanWriter(const Program& program) {
  for (const ValueShape& shape : program.values) AddValue(shape.rows, shape.width);
}

int PlanWriter::AddValue(RowSet rows, int width, int slots) {
  plan_.values.push_back(
      {.rows = rows, .width = width, .stride = FloatStride(width), .slots = slots});
  in_any_form_.push_back(false);
  return static_cast<int>(plan_.values.size()) - 1;
}

int PlanWriter::AddBuffer(Buffer buffer) {
  plan_.buffers.push_back(buffer);
  return static_cast<int>(plan_.buffers.size()) - 1;
}

void PlanWriter::Give(int id, const Operation& operation) {
  Read(id, Form::kFloats, kNone);
  plan_.buffers.back().given = &operation;
  plan_.given.push_back(value(id).buffer(Form::kFloats));
}

PlannedChain& PlanWriter::ChainOf(int id) {
  return std::get<ChainPhase>(plan_.phases[value(id).phase].work).chains[holders_.at(id).chain];
}

int PlanWriter::Convertible(int id, Form form) {
  if (form == Form::kFloats || in_any_form_[id]) return id;
  if (holders_.contains(id)) {
    PlannedChain& chain = ChainOf(id);
    if (chain.run == 0) chain.run = UsualRun(chain.width);
    // A group of 32 must lie in one block.
    if (chain.run == chain.width || chain.run % 32 == 0) return id;
  }
  if (!copies_.contains(id)) {
    copies_[id] = AddValue(value(id).rows, value(id).width);
    BeginChain({.operand = id}, copies_[id]);
  }
  return Convertible(copies_[id], form);
}

void PlanWriter::Read(int id, Form form, int phase) {
  PlannedValue& read = value(id);
  int& buffer = read.buffers[static_cast<int>(form)];
  if (buffer == kNone) {
    const size_t row_bytes = static_cast<size_t>(BytesOfRow(form, read.width)) * read.slots;
    buffer = AddBuffer({read.rows, row_bytes, {read.phase, read.phase}});
  }
  plan_.buffers[buffer].life.Reach(phase);
}

void PlanWriter::Define(int id, bool in_any_form) {
  value(id).phase = next_phase();
  in_any_form_[id] = in_any_form;
}

int PlanWriter::BeginChain(Link source, int out, int after_phase) {
  if (source.operand != kNone) after_phase = std::max(after_phase, value(source.operand).phase);
  const RowSet rows = value(out).rows;
  int phase = after_phase + 1;
  for (; phase < next_phase(); ++phase) {
    const auto* work = std::get_if<ChainPhase>(&plan_.phases[phase].work);
    if (work != nullptr && plan_.phases[phase].rows == rows && work->chains.size() < kMaxChains) {
      break;
    }
  }
  if (phase == next_phase()) plan_.phases.push_back({rows, ChainPhase{}});
  std::vector<PlannedChain>& chains = std::get<ChainPhase>(plan_.phases[phase].work).chains;
  if (source.operand != kNone) Read(source.operand, Form::kFloats, phase);
  source.result = out;
  value(out).phase = phase;
  holders_[out] = {static_cast<int>(chains.size())};
  chains.push_back({.width = value(out).width, .links = {source}});
  return phase;
}

bool PlanWriter::CanExtend(int x, const Link& link, int run, bool or_multiple) {
  if (!holders_.contains(x) || !holders_[x].is_last) return false;
  const PlannedChain& chain = ChainOf(x);
  if (chain.table && run % 4 != 0) return false;  // A table is read four columns at a time.
  return chain.links.size() < kMaxLinks &&
         (link.operand == kNone || value(link.operand).phase < value(x).phase) &&
         (run == 0 || chain.run == 0 || chain.run == run || (or_multiple && chain.run % run == 0));
}

int PlanWriter::Extend(int x, Link link, int run, bool or_multiple) {
  if (run > kMaxChainRun) {
    Fail("a norm has {} channels, but the CUDA kernels take at most {}", run, kMaxChainRun);
  }
  if (!CanExtend(x, link, run, or_multiple)) {
    const int loaded = AddValue(value(x).rows, value(x).width);
    BeginChain({.operand = x}, loaded, link.operand != kNone ? value(link.operand).phase : kNone);
    x = loaded;
  }
  const int phase = value(x).phase;
  if (link.operand != kNone) Read(link.operand, Form::kFloats, phase);
  PlannedChain& chain = ChainOf(x);
  if (chain.run == 0) chain.run = run;
  chain.links.push_back(link);
  if (link.result != kNone) {
    value(link.result).phase = phase;
    holders_[link.result] = holders_[x];
    holders_[x].is_last = false;
  }
  return phase;
}

LaunchPlan PlanWriter::Finish() && {
  for (Phase& phase : plan_.phases) {
    auto* work = std::get_if<ChainPhase>(&phase.work);
    if (work == nullptr) continue;
    for (PlannedChain& chain : work->chains) {
      if (chain.run == 0) chain.run = UsualRun(chain.width);
    }
  }
  return std::move(plan_);
}

}  // namespace culet::cuda
