#include "runtime/device/sim/shadow.hpp"

namespace rudajit::sim {
namespace {

bool follows(const Viewpoint& view, const Access& earlier) { return view.follows(earlier.agent, earlier.time); }

bool conflicts(const Access& access, const Access& earlier, const Viewpoint& view) {
  const auto are = [&](Use one, Use other) { return access.use == one && earlier.use == other; };
  return (access.use == Use::write || are(Use::read, Use::atomic) || are(Use::atomic, Use::read)) &&
         !follows(view, earlier);
}

bool same_warp(const Access& a, const Access& b) { return a.agent / 32 == b.agent / 32; }

}  // namespace

template <class Visit>
std::optional<Access> Shadow::find(std::size_t offset, std::size_t bytes, const Visit& visit) {
  for (const std::size_t end = offset + bytes; offset < end;) {
    Word& word = words_[offset / 4];
    const bool whole = word.first_byte < 0 && offset % 4 == 0 && end - offset >= 4;
    if (!whole && word.first_byte < 0) {
      word.first_byte = static_cast<std::int32_t>(bytes_.size());
      bytes_.insert(bytes_.end(), 4, word.whole);
    }
    if (const Access* found = visit(whole ? word.whole : bytes_[word.first_byte + (offset % 4)])) return *found;
    offset += whole ? 4 : 1;
  }
  return std::nullopt;
}

std::optional<Access> Shadow::record(std::size_t offset, std::size_t bytes, const Access& access,
                                     const Viewpoint& view) {
  return find(offset, bytes, [&](History& history) -> const Access* {
    auto& [write, last_read, other_read] = history;
    if (!follows(view, write)) return &write;
    if (conflicts(access, last_read, view)) return &last_read;
    if (conflicts(access, other_read, view)) return &other_read;
    if (access.use == Use::write) {
      history = {.write = access, .last_read = {}, .other_read = {}};
      return nullptr;
    }
    // A read that this one follows tells nothing more. Of the others, another warp's is likelier to be left unordered.
    if (!follows(view, last_read) && (!same_warp(access, last_read) || follows(view, other_read))) {
      other_read = last_read;
    }
    last_read = access;
    return nullptr;
  });
}

std::optional<Access> Shadow::unfenced_write(std::size_t offset, std::size_t bytes, const Clock& fenced) {
  return find(offset, bytes, [&](const History& history) {
    const Access& write = history.write;
    return !write.async_proxy && write.time > fenced[write.agent] ? &write : nullptr;
  });
}

void Shadow::land(std::size_t offset, std::size_t bytes, Agent starter, Agent agent, Time time) {
  find(offset, bytes, [&](History& history) -> const Access* {
    for (Access* access : {&history.write, &history.last_read, &history.other_read}) {
      if (access->agent != starter || access->time != in_flight) continue;
      access->agent = agent;
      access->time = time;
    }
    return nullptr;
  });
}

}  // namespace rudajit::sim
