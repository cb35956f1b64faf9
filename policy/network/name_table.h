#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "policy/network/address.h"

namespace agentjail {

// The sandbox's own address, 198.18.0.1.
inline constexpr uint32_t kSandboxAddress = 0xc6120001;

// Where the daemon listens inside, 127.0.0.53:53, for DNS and for every redirected connection.
// The sandbox cannot bind so low a port, so it neither collides with this nor takes it over.
inline constexpr char kRelayAddress[] = "127.0.0.53";
inline constexpr uint16_t kRelayPort = 53;

// The synthetic addresses of one sandbox. A name keeps its address for good, since clients cache
// addresses for as long as they like.
class NameTable {
 public:
  static constexpr size_t kMaxNames = 16384;
  static constexpr std::string_view kSavedHeader = "agentjail-names 1\n";

  static bool IsSynthetic(const Address& address);

  std::optional<Address> AddressOf(const std::string& name) const;
  std::optional<std::string> NameOf(const Address& address) const;

  // `name` is normalised and new. It gets no address that `is_real`, which is one that a program
  // may mean literally. Nothing if the table is full.
  std::optional<Address> Add(const std::string& name,
                             const std::function<bool(const Address&)>& is_real = {});

  // The saved form is kSavedHeader and one such line a name.
  static std::string SavedLine(const std::string& name, const Address& address);

  // Skips what is damaged.
  void Restore(std::string_view saved);

 private:
  std::map<std::string, uint32_t> addresses_;
  std::map<uint32_t, std::string> names_;
};

}  // namespace agentjail
