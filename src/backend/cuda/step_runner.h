// Runs one program's steps on the GPU. A step is a block sent, kernels launched, and a few results
// fetched. Continue() returns once all that is queued, and Wait() once it is done.
//
// A step that only decodes is one graph, which is recorded the first time that a step has so many
// rows. Positions, pages and questions are in the block, so the graph lasts.
#pragma once

#include <map>
#include <vector>

#include "backend/cuda/cuda_session.h"
#include "backend/cuda/input_writer.h"
#include "backend/cuda/launcher.h"
#include "backend/cuda/scratch.h"

namespace culet::cuda {

class StepRunner final : public Runner {
 public:
  struct Role {
    // An encoder or a twin: its steps stop at a deadline, and are not worth recording, since its
    // scratch does not outlast them.
    bool is_side_work = false;
    bool counts_attention = false;  // For the session's counters.
  };

  // All must outlive it.
  StepRunner(CudaSession& session, const Program& program, const LaunchPlan& plan,
             const TiledWeights& weights, Scratch& workspace, Role role);

  void Start(const Step& step) override;
  bool Continue(Deadline deadline) override;
  void Wait() override;

  const LogitAnswer* Foreseen(int row) override;
  const LogitAnswer& Ask(int row, const LogitQuestion& question) override;

  bool ChainsGuesses() const override { return plan_.drafting.has_value(); }
  void Guess(const Step& step, int passes, std::span<TokenId> guesses) override;

 private:
  std::span<float> OutputRow(int row, int output) override;

  Launcher MakeLauncher() const;
  template <typename QueueOne, typename DescribeOne>
  void Timed(size_t count, const QueueOne& queue, const DescribeOne& describe);
  // Returns false if it stopped at the deadline.
  bool Queue(Deadline deadline);
  void QueueResults();
  void QueueOutputs();
  void RequireRow(int row, int output) const;
  void Read(int index, LogitAnswer& answer) const;

  CudaSession& session_;
  Context& context_;
  const Program& program_;
  const LaunchPlan& plan_;
  const TiledWeights& weights_;
  Scratch& workspace_;
  const Role role_;
  // Those beside the logits come with every step once one has been read, as a drafter does.
  bool fetches_outputs_;

  int epoch_ = -1;  // The workspace's, for which the next two were made.
  ScratchLayout scratch_;
  std::map<LaunchShape, RecordedGraph> graphs_;

  InputWriter writer_;
  BlockLayout block_;
  LaunchShape shape_;
  std::vector<Launch> launches_;
  size_t next_launch_ = 0;
  bool is_started_ = false;  // And not all queued yet.
  bool is_queued_ = false;   // And not waited for yet.
  bool is_decode_ = false;
  std::vector<bool> has_logits_;  // By wanted row: whether they have been fetched.
  LogitAnswer foreseen_;
  LogitAnswer asked_;
  std::vector<Event> clocks_;  // For a profile.
};

}  // namespace culet::cuda
