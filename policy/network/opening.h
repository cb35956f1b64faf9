#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace agentjail {

// No more than this is needed to tell what a client speaks.
inline constexpr size_t kMaxOpening = 32768;

// What the first bytes from a client turn out to be.
struct ClientOpening {
  enum class Kind {
    kPartialTls,   // Nothing may be passed on before the rest has come.
    kPartialText,  // May yet become an HTTP request line.
    kTls,
    kHttp,
    kOther,
    kMalformed,  // Starts as TLS, but is not one well-formed ClientHello.
  };
  Kind kind = Kind::kOther;
  std::string server_name;  // For kTls: normalised, or empty if none was sent.
};

// `port` is the destination's.
ClientOpening ParseOpening(std::string_view bytes, uint16_t port);

}  // namespace agentjail
