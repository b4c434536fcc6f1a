// Runs a loop on a borrowed thread pool.

#pragma once

#include <cstdint>
#include <functional>

#include "base/rehearsal.h"

namespace baracuda::cpu {

class Threads {
 public:
  using Schedule = std::function<void(std::function<void()>)>;

  // Borrows a callable of `(begin, end)`. A std::function would copy it to the heap, and is slow to
  // compile once for each dtype.
  class Body {
   public:
    template <class Callable>
    Body(const Callable& callable)
        : callable_(&callable),
          call_([](const void* borrowed, int64_t begin, int64_t end) {
            (*static_cast<const Callable*>(borrowed))(begin, end);
          }),
          type_(&typeid(Callable)) {}

    void operator()(int64_t begin, int64_t end) const { call_(callable_, begin, end); }
    // A lambda's type is named after the function that it is written in.
    const std::type_info* type() const { return type_; }

   private:
    const void* callable_;
    void (*call_)(const void*, int64_t, int64_t);
    const std::type_info* type_;
  };

  Threads(int64_t count, Schedule schedule) : count_(count), schedule_(std::move(schedule)) {}
  explicit Threads(Rehearsal& rehearsal) : rehearsal_(&rehearsal) {}

  int64_t count() const { return count_; }

  // Calls `body` on ranges that cover [0, count), in the default floating-point mode, and returns
  // when all are done. Each item moves about `item_bytes`; a small loop stays on this thread.
  //
  // Ranges are claimed in order by threads that are already running, the caller among them. So a
  // busy pool cannot stall the loop, and a range may wait for an earlier one.
  void for_ranges(int64_t count, int64_t item_bytes, const Body& body) const;

  template <class Each>
  void for_each(int64_t count, int64_t item_bytes, const Each& each) const {
    for_ranges(count, item_bytes, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) each(i);
    });
  }

  // Calls `steps` on this thread. It may start loops that depend on the data, which a rehearsal
  // could not follow, and so lists as one launch.
  template <class Steps>
  void lead(const Steps& steps) const {
    for_each(1, 0, [&](int64_t) { steps(); });
  }

 private:
  int64_t count_ = 1;
  Schedule schedule_;
  Rehearsal* rehearsal_ = nullptr;
};

}  // namespace baracuda::cpu
