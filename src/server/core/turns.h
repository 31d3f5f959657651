// Shares a few places among long tasks, a piece of work at a time and in the order of asking.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace culet::server {

class Turns {
 public:
  explicit Turns(int places) : admitted_(places) {}

 private:
  friend class TurnTaker;

  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t asked_ = 0;
  int64_t admitted_;  // Turns with a lower number than this may run.
};

// One task's use of them. In its first half second it needs no turn, so a short task never waits.
class TurnTaker {
 public:
  explicit TurnTaker(Turns& turns) : turns_(turns) {}
  ~TurnTaker() { Leave(); }
  TurnTaker(const TurnTaker&) = delete;
  TurnTaker& operator=(const TurnTaker&) = delete;

  // Before each piece of work: goes to the back of the line, and waits.
  void Take();
  // Before waiting for anything else.
  void Leave();

 private:
  Turns& turns_;
  std::chrono::steady_clock::time_point first_piece_;
  bool has_turn_ = false;
};

}  // namespace culet::server
