// A strided copy into contiguous rows, from elements that lie evenly apart or in a few planes.
#pragma once

#include "host/arrays/moves.hpp"
#include "host/strided.hpp"

namespace rudajit::host {

/// The output takes an element from each of `Planes` in turn. Those of one plane lie `Step` elements apart, or as far
/// as the arguments say if that is 0. A row has at least a vector of them.
template <int ElementBytes, int Step, int Planes>
class FlipWoven {
  static constexpr int elements = vector_bytes / ElementBytes;
  static constexpr int group_bytes = Planes * ElementBytes;
  static constexpr int burst = arrays::piece_bytes / (Planes * vector_bytes) * elements;

 public:
  using Arguments = arrays::FlipWovenArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    const i64 stride = Step == 0 ? arguments.stride : Step * ElementBytes;
    const i64 plane_stride = arguments.plane_stride;
    const arrays::Axis channels = arguments.channels;
    const int fetched_vectors = arguments.fetched_vectors;
    const Share share(task, arguments.tasks, arguments.pieces.count);
    Cursor piece(arguments.pieces, share.first);
    Writer<arrays::piece_bytes>::Buffer buffer;
    Writer<arrays::piece_bytes> writer(buffer, arguments.streams);

    for (i64 left = share.count; left > 0; --left, piece.advance()) {
      const int size = static_cast<int>(piece.size());
      const u8* ahead = arguments.ends.in + piece.at.in + arguments.ahead;
      for (i64 channel = 0; channel < channels.size.value; ++channel) {
        const u8* from = arguments.ends.in + piece.at.in + channel * channels.in;
        u8* out = arguments.ends.out + piece.at.out + channel * channels.out;
        for (int first = 0; first < size; first += burst) {
          const int count = lesser(burst, size - first);
          u8* to = writer.open(out + first * group_bytes);
          RJ_LOOP
          for (int at = 0; at < count; at += elements, to += Planes * vector_bytes) {
            RJ_LOOP
            for (int i = 0; i < fetched_vectors; ++i, ahead += stride < 0 ? -vector_bytes : vector_bytes) {
              for (int plane = 0; plane < Planes; ++plane) __builtin_prefetch(ahead + plane * plane_stride);
            }
            // The last vectors are moved back to lie within the row.
            const int surplus = greater(0, at + elements - count);
            u8 last[Planes * vector_bytes];
            weave(surplus == 0 ? to : last, from + (first + at - surplus) * stride, stride, plane_stride);
            if (surplus != 0) copy_bytes(to, last + surplus * group_bytes, (elements - surplus) * group_bytes);
          }
          writer.close(count * group_bytes);
        }
      }
    }
  }

 private:
  static RJ_FN void weave(u8* to, const u8* from, i64 stride, i64 plane_stride) {
    Bytes planes[Planes];
    RJ_UNROLL
    for (int i = 0; i < Planes; ++i, from += plane_stride) {
      if constexpr (Step == 0) {
        planes[i] = load_strided<Bytes, ElementBytes>(from, stride);
      } else {
        planes[i] = load_stepped<Bytes, Step, ElementBytes>(from);
      }
    }
    static_for<Planes>([&](auto part) RJ_INLINE {
      Bytes woven = planes[0];
      static_for<Planes>([&](auto plane) RJ_INLINE {
        woven = shuffle(woven, planes[plane], [](int i) {
          const int at = decltype(part)::value * vector_bytes + i;
          const bool takes = at / ElementBytes % Planes == decltype(plane)::value;
          return takes ? vector_bytes + at / group_bytes * ElementBytes + at % ElementBytes : i;
        });
      });
      store(to + part * vector_bytes, woven);
    });
  }
};

}  // namespace rudajit::host
