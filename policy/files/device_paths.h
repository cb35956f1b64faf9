#pragma once

#include <optional>
#include <string_view>

#include "policy/files/path_rule.h"

// What every sandbox has in /dev and /proc, whatever its rules.
namespace agentjail {

inline constexpr std::string_view kHarmlessDevices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                                        "/dev/random", "/dev/urandom", "/dev/tty"};

// Root can write these with no capability.
inline constexpr std::string_view kKernelSettings[] = {
    "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus",
    "/proc/fs",  "/proc/acpi",          "/proc/scsi"};

// Nothing for a path that is not one of them.
std::optional<Access> BuiltInDeviceAccess(std::string_view path);

}  // namespace agentjail
