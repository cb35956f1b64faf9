#pragma once

#include <string>
#include <string_view>

namespace agentjail {

// A `%` that two hexadecimal digits do not follow stands for itself.
std::string PercentDecode(std::string_view text);

// For any part of a URL: only letters and digits stay as they are.
std::string PercentEncode(std::string_view text);

// For the `grpc-message` header, which stays readable.
std::string EncodeGrpcMessage(std::string_view text);

}  // namespace agentjail
