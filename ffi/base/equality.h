// Decides from their bits whether neighbouring keys belong to one run.

#pragma once

#include "base/dtype.h"

namespace baracuda {

struct Equality {
  bool is_float;
  bool equal_nan;
  // The largest magnitude, as bits, that is not a NaN.
  uint64_t infinity;
};

// Compares all the keys that are packed in a word at once (SWAR). Adding `kRest` to a key without
// its top bit sets that bit exactly if the key is not zero, and adding `nan_bias_` sets it exactly
// if the key is a NaN. Neither sum carries into the next key.
template <class Key, class Word = Key>
class KeyComparer {
 public:
  static constexpr Word kOnes = Word(~Word{0}) / Key(~Key{0});
  static constexpr Word kTop = kOnes << (8 * sizeof(Key) - 1);
  static constexpr Word kRest = Word(~kTop);

  JB_INLINE explicit KeyComparer(const Equality& equality)
      : nan_bias_(kRest - kOnes * Word(equality.infinity)),
        nans_join_(equality.equal_nan ? kTop : 0) {}

  // Sets the top bit of each key that differs from its predecessor, and clears all other bits.
  template <bool kFloat>
  JB_INLINE Word differs(Word keys, Word previous) const {
    const Word changed = keys ^ previous;
    Word differs = changed | Word((changed & kRest) + kRest);
    if constexpr (kFloat) {
      const Word not_both_zero = ((keys | previous) & kRest) + kRest;
      const Word is_nan = (keys & kRest) + nan_bias_;
      const Word joins = Word((previous & kRest) + nan_bias_) & nans_join_;
      differs = (is_nan & ~joins) | (~is_nan & differs & not_both_zero);
    }
    return differs & kTop;
  }

 private:
  Word nan_bias_;
  Word nans_join_;
};

}  // namespace baracuda
