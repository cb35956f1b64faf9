#pragma once

#include <string>

// The project's way in and out, on the standard streams.
namespace agentjail::pod {

inline constexpr char kReceipt[] = "received\n";

// The project appears only once it is whole, and then kReceipt is printed. Any other output
// means a failure.
void ReceiveProject(const std::string& project);

// As it was received.
void SendBase();

// As it is now. A file that has not changed is only named.
void SendWork(const std::string& project, bool with_ignored);

}  // namespace agentjail::pod
