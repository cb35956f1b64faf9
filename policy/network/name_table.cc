#include "policy/network/name_table.h"

#include <functional>

#include "base/text.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

// 29.170.0.0/15. Agents' web tools refuse every reserved and private range, so this is ordinary
// unicast space, from a military block. No packet to it leaves a sandbox.
constexpr uint32_t kFirstSynthetic = 0x1daa0000;
constexpr int kSyntheticBits = 15;
constexpr uint32_t kSyntheticCount = 1 << (32 - kSyntheticBits);

// Some programs take x.y.z.0 and x.y.z.255 for networks.
bool MayStandForName(uint32_t address) { return (address & 0xff) != 0 && (address & 0xff) != 0xff; }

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

std::optional<Address> NameTable::Add(const std::string& name,
                                      const std::function<bool(const Address&)>& is_real) {
  if (names_.size() >= kMaxNames) return std::nullopt;
  // By hash, so that what a tool notes about an address (ssh's known_hosts) holds in later runs.
  const size_t first = std::hash<std::string>()(name) % kSyntheticCount;
  for (size_t slot = first; slot < first + kSyntheticCount; ++slot) {
    const uint32_t address = kFirstSynthetic + slot % kSyntheticCount;
    if (!MayStandForName(address) || names_.contains(address)) continue;
    if (is_real && is_real(Address::V4(address))) continue;
    names_[address] = name;
    addresses_[name] = address;
    return Address::V4(address);
  }
  return std::nullopt;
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
    if (!address || !name || !address->is_v4() || address->Classify() != AddressClass::kPublic) {
      continue;
    }
    // An address from an earlier version's block still leads to its name, but is not given again.
    const bool is_new = names_.try_emplace(address->v4(), *name).second;
    if (is_new && IsSynthetic(*address)) addresses_[*name] = address->v4();
  }
}

}  // namespace agentjail
