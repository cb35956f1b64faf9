#include "policy/network/name_table.h"

#include <functional>

#include "base/text.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

constexpr int kSyntheticBits = 15;
constexpr uint32_t kSyntheticCount = 1 << (32 - kSyntheticBits);
constexpr uint32_t kFirstSynthetic = kSandboxAddress - 1;

// Some programs take x.y.z.0 and x.y.z.255 for networks.
bool MayStandForName(uint32_t address) {
  return address != kSandboxAddress && (address & 0xff) != 0 && (address & 0xff) != 0xff;
}

}  // namespace

bool NameTable::IsSynthetic(const Address& address) {
  return address.IsIn(Address::V4(kFirstSynthetic), kSyntheticBits);
}

std::optional<Address> NameTable::AddressOf(const std::string& name) const {
  const auto found = addresses_.find(name);
  if (found == addresses_.end()) return std::nullopt;
  return Address::V4(found->second);
}

std::optional<std::string> NameTable::NameOf(const Address& address) const {
  const auto found = names_.find(address.v4());
  if (!address.is_v4() || found == names_.end()) return std::nullopt;
  return found->second;
}

std::optional<Address> NameTable::Add(const std::string& name) {
  if (names_.size() >= kMaxNames) return std::nullopt;
  // By hash, so that what a tool notes about an address (ssh's known_hosts) holds in later runs.
  for (size_t slot = std::hash<std::string>()(name);; ++slot) {
    const uint32_t address = kFirstSynthetic + slot % kSyntheticCount;
    if (!MayStandForName(address) || !names_.try_emplace(address, name).second) continue;
    addresses_[name] = address;
    return Address::V4(address);
  }
}

std::string NameTable::SavedLine(const std::string& name, const Address& address) {
  return address.ToString() + " " + name + "\n";
}

void NameTable::Restore(std::string_view saved) {
  if (!saved.starts_with(kSavedHeader)) return;
  auto lines = Split(saved.substr(kSavedHeader.size()), '\n');
  if (!lines.empty()) lines.pop_back();  // Empty, or cut short.
  for (const std::string_view line : lines) {
    const auto words = Split(line, ' ');
    if (words.size() != 2 || names_.size() >= kMaxNames) continue;
    const auto address = Address::Parse(words[0]);
    const auto name = NormalizeHost(words[1]);
    if (!address || !name || !IsSynthetic(*address) || !MayStandForName(address->v4())) continue;
    if (names_.try_emplace(address->v4(), *name).second) addresses_[*name] = address->v4();
  }
}

}  // namespace agentjail
