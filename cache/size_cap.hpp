// Keeps a folder within its cap, at a cost for each store that does not grow with the folder.
//
// A small folder is listed after each store. A large one has a tally, so that it is listed only when it may be over
// the cap, and eviction then frees a tenth more than it must.
#pragma once

#include <cstdint>
#include <string>

#include "cache/folder.hpp"

namespace rudajit::cache {

inline constexpr const char* tally_name = "size.rjs";

/// Call it after storing an entry of `bytes`. If that cannot stay beside the spared ones, it is removed in place of
/// any other, and the result is false. Throws std::system_error.
bool make_room(const std::string& folder, const Key& stored, std::uint64_t bytes, std::uint64_t cap,
               const Spared& spared);

/// Has the next store list the folder.
void forget_tally(const std::string& folder);

}  // namespace rudajit::cache
