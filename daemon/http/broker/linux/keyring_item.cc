// The Secret Service, which GNOME Keyring, KWallet and KeePassXC offer on the session's bus.
#include <systemd/sd-bus.h>

#include <chrono>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/percent.h"
#include "daemon/http/broker/keyring.h"

namespace agentjail {
namespace {

constexpr char kSecretsName[] = "org.freedesktop.secrets";
constexpr char kSecretsPath[] = "/org/freedesktop/secrets";
constexpr char kSecretsInterface[] = "org.freedesktop.Secret.Service";
constexpr char kPromptInterface[] = "org.freedesktop.Secret.Prompt";

// Together these stay within the minute that a launcher waits.
constexpr std::chrono::microseconds kBusCallLimit = std::chrono::seconds(5);
constexpr std::chrono::seconds kUnlockLimit(40);

using BusMessage = std::unique_ptr<sd_bus_message, decltype(&sd_bus_message_unref)>;

// Empty unless it is a local socket: other kinds of address start programs.
std::string SessionBusAddress(const Environment& environment) {
  const std::string_view given = Lookup(environment, "DBUS_SESSION_BUS_ADDRESS");
  if (given.starts_with("unix:")) return std::string(given.substr(0, given.find(';')));
  const std::string_view runtime = Lookup(environment, "XDG_RUNTIME_DIR");
  if (!given.empty() || !runtime.starts_with('/')) return {};
  return "unix:path=" + PercentEncode(runtime) + "/bus";
}

class SecretService {
 public:
  // False if nothing offers the service there.
  bool Connect(const std::string& address) {
    sd_bus* bus = nullptr;
    if (address.empty() || sd_bus_new(&bus) < 0) return false;
    bus_.reset(bus);
    if (sd_bus_set_address(bus, address.c_str()) < 0 || sd_bus_set_bus_client(bus, 1) < 0 ||
        sd_bus_set_method_call_timeout(bus, kBusCallLimit.count()) < 0 || sd_bus_start(bus) < 0) {
      return false;
    }
    sd_bus_message* answer = nullptr;
    const int result = sd_bus_call_method(bus, kSecretsName, kSecretsPath, kSecretsInterface,
                                          "OpenSession", nullptr, &answer, "sv", "plain", "s", "");
    const BusMessage reply(answer, sd_bus_message_unref);
    if (result == -ETIMEDOUT) Require(result);
    if (result < 0) return false;
    Require(sd_bus_message_skip(answer, "v"));
    session_ = ReadPath(reply);
    return true;
  }

  // The path of a matching item, unlocked; empty if there is none.
  std::string Find(const KeyringLogin& login, const char* account_attribute) {
    const BusMessage reply =
        Call(kSecretsPath, kSecretsInterface, "SearchItems", "a{ss}", 2, "service",
             login.service.c_str(), account_attribute, login.account.c_str());
    if (std::string unlocked = ReadFirstPath(reply); !unlocked.empty()) return unlocked;
    std::string locked = ReadFirstPath(reply);
    if (!locked.empty()) Unlock(locked);
    return locked;
  }

  std::string SecretOf(const std::string& item) {
    const BusMessage reply =
        Call(item, "org.freedesktop.Secret.Item", "GetSecret", "o", session_.c_str());
    const void* bytes = nullptr;
    size_t size = 0;
    Require(sd_bus_message_enter_container(reply.get(), 'r', "oayays"));
    Require(sd_bus_message_skip(reply.get(), "oay"));
    Require(sd_bus_message_read_array(reply.get(), 'y', &bytes, &size));
    return size == 0 ? "" : std::string(static_cast<const char*>(bytes), size);
  }

 private:
  static int Require(int result) {
    if (result >= 0) return result;
    throw UserError(std::string("your keyring could not be read (") + std::strerror(-result) +
                    "); unlock or restart it, and launch again");
  }

  template <typename... Arguments>
  BusMessage Call(const std::string& path, const char* interface, const char* method,
                  const char* types, Arguments... arguments) {
    sd_bus_message* reply = nullptr;
    Require(sd_bus_call_method(bus_.get(), kSecretsName, path.c_str(), interface, method, nullptr,
                               &reply, types, arguments...));
    return {reply, sd_bus_message_unref};
  }

  // Empty at the end of an array.
  static std::string ReadPath(const BusMessage& message) {
    const char* path = "";
    Require(sd_bus_message_read(message.get(), "o", &path));
    return path;
  }

  static std::string ReadFirstPath(const BusMessage& message) {
    Require(sd_bus_message_enter_container(message.get(), 'a', "o"));
    std::string first = ReadPath(message);
    while (!ReadPath(message).empty()) {
    }
    Require(sd_bus_message_exit_container(message.get()));
    return first;
  }

  // The keyring asks the user in a window of its own, as it would for the agent.
  void Unlock(const std::string& item) {
    const BusMessage reply = Call(kSecretsPath, kSecretsInterface, "Unlock", "ao", 1, item.c_str());
    if (!ReadFirstPath(reply).empty()) return;
    const std::string prompt = ReadPath(reply);
    const auto on_completed = [](sd_bus_message* signal, void* self, sd_bus_error*) {
      int dismissed = 1;
      sd_bus_message_read(signal, "b", &dismissed);
      static_cast<SecretService*>(self)->unlocked_ = dismissed == 0;
      return 0;
    };
    Require(sd_bus_match_signal(bus_.get(), nullptr, nullptr, prompt.c_str(), kPromptInterface,
                                "Completed", on_completed, this));
    Call(prompt, kPromptInterface, "Prompt", "s", "");
    const auto deadline = std::chrono::steady_clock::now() + kUnlockLimit;
    while (!unlocked_.has_value()) {
      if (Require(sd_bus_process(bus_.get(), nullptr)) > 0) continue;
      const auto left =
          (deadline - std::chrono::steady_clock::now()) / std::chrono::microseconds(1);
      if (left <= 0) break;
      sd_bus_wait(bus_.get(), left);
    }
    if (!unlocked_.value_or(false)) {
      throw UserError("your keyring is locked; unlock it, and launch again");
    }
  }

  std::unique_ptr<sd_bus, decltype(&sd_bus_close_unref)> bus_{nullptr, sd_bus_close_unref};
  std::string session_;
  std::optional<bool> unlocked_;  // Set once the user has answered.
};

}  // namespace

std::string ReadKeyringItem(const Spec& spec, const Host& /*host*/, const KeyringLogin& login) {
  SecretService service;
  if (!service.Connect(SessionBusAddress(spec.launch_environment))) return {};
  // Rust's keyring library uses the first name, and Node's keytar the second.
  for (const char* attribute : {"username", "account"}) {
    const std::string item = service.Find(login, attribute);
    if (!item.empty()) return service.SecretOf(item);
  }
  return {};
}

}  // namespace agentjail
