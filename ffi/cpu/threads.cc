#include "cpu/threads.h"

#include <atomic>
#include <cfenv>
#include <memory>
#include <thread>

#include "base/portable.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace baracuda::cpu {
namespace {

// Less work than this is done before another thread would have woken.
constexpr int64_t kMinThreadBytes = 256 * 1024;
// Threads that first touch the same huge page wait for each other, so ranges span several.
constexpr int64_t kMaxRangeBytes = 16 * 1024 * 1024;
constexpr int64_t kRangesPerThread = 8;

// XLA's threads may flush subnormals to zero, which would change conversions and sums.
class DefaultFloatMode {
 public:
#ifdef __x86_64__
  DefaultFloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

// A helper that starts after the loop has ended finds nothing to claim, and never touches `body`.
struct Loop {
  const Threads::Body* body;
  int64_t count, step;
  std::atomic<int64_t> claimed = 0, done = 0;

  void work() {
    const DefaultFloatMode mode;
    for (int64_t begin; (begin = claimed.fetch_add(step, std::memory_order_relaxed)) < count;) {
      const int64_t end = least(begin + step, count);
      (*body)(begin, end);
      done.fetch_add(end - begin, std::memory_order_release);
    }
  }
};

}  // namespace

void Threads::for_ranges(int64_t count, int64_t item_bytes, const Body& body) const {
  if (count == 0) return;
  if (rehearsal_) return rehearsal_->push_back({body.type(), count, 0});
  const int64_t threads = std::min({count_, count, count * item_bytes / kMinThreadBytes});
  if (threads <= 1) {
    const DefaultFloatMode mode;
    return body(0, count);
  }
  const auto loop = std::make_shared<Loop>();
  loop->body = &body;
  loop->count = count;
  loop->step = most(least(count / (threads * kRangesPerThread), kMaxRangeBytes / item_bytes), 1);
  for (int64_t i = 1; i < threads; ++i) schedule_([loop] { loop->work(); });
  loop->work();
  while (loop->done.load(std::memory_order_acquire) < count) std::this_thread::yield();
}

}  // namespace baracuda::cpu
