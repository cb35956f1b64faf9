#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/host.h"
#include "policy/rules/pattern.h"
#include "policy/spec.h"

namespace agentjail::rules {

// A named set of paths.
struct Place {
  enum class Anchor { kRoot, kHome, kProject };
  struct Tree {
    Anchor anchor;
    std::vector<std::string> components;  // Globs.
  };

  std::string name;
  std::vector<Tree> trees;
  Choices names;         // Files of these names, anywhere.
  Choices except_names;  // Never in the place.
  Choices except_under;  // Nor is anything beneath a directory of these names.
};

// One bit for each place, by its index.
using PlaceSet = uint64_t;
constexpr size_t kMaxPlaces = 64;

// The places that the spec defines or adds to. They come first, in this order.
enum KnownPlace : PlaceSet {
  kProject = 1 << 0,  // Beneath its root.
  kProjectRoot = 1 << 1,
  kTemporary = 1 << 2,
  kOutside = 1 << 3,  // Not in the first three, nor granted by the policy.
  kCredential = 1 << 4,
  kSecretName = 1 << 5,
  kPublic = 1 << 6,
  kOwnFiles = 1 << 7,
  kTrigger = 1 << 8,
};
std::vector<Place> KnownPlaces();

struct Location {
  std::string path;  // Canonical. It may hold globs and unknown text.
  PlaceSet in = 0;
  PlaceSet holding = 0;  // Places that lie beneath it.
};

// `path` is absolute. `follow` is whether a link at its end is followed.
Location Locate(const std::vector<Place>& places, const Spec& spec, const Host& host,
                std::string_view path, bool follow);

}  // namespace agentjail::rules
