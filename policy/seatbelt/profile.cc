#include "policy/seatbelt/profile.h"

#include "base/error.h"
#include "base/text.h"
#include "policy/seatbelt/writer.h"

namespace agentjail {
namespace {

// Half of ARG_MAX, which the command and its environment share.
constexpr size_t kMaxProfileBytes = size_t{512} << 10;

// What is left out starts programs outside or reads what they hold: launchd, Launch Services, Apple
// events, the pasteboard, the preferences daemon, and the sysctl for other processes' environments.
constexpr std::string_view kProcessClauses = R"((allow process-fork)
(allow process-exec)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow mach-priv-task-port (target same-sandbox))
(allow ipc-posix-sem)
(allow ipc-posix-shm)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow sysctl-read
  (sysctl-name-prefix "hw." "machdep." "vm." "sysctl." "net.routetable.")
  (sysctl-name-prefix "kern.os" "kern.max" "kern.ipc." "kern.usrstack" "kern.proc.pid." "kern.proc.pgrp.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.ngroups" "kern.secure_kernel" "kern.version"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.logd")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.PowerManagement.control")))";

constexpr std::string_view kKeychainServices =
    R"((global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))";

void WriteKeychainClauses(const Spec& spec, seatbelt::Writer& out) {
  out.Section("The keychain: credentials.keychain");
  if (spec.policy->credentials.keychain && spec.permissions.empty()) {
    out.Allow("mach-lookup", kKeychainServices);
  } else {
    out.Deny("mach-lookup", kKeychainServices);
  }
}

}  // namespace

SeatbeltProfile MakeSeatbeltProfile(const Spec& spec) {
  seatbelt::Writer out;
  out.Line("(version 1)\n(deny default)");
  out.Section("Processes and system services");
  out.Line(kProcessClauses);
  WriteKeychainClauses(spec, out);
  seatbelt::WriteFileClauses(spec, out);
  seatbelt::WriteNetworkClauses(spec, out);

  SeatbeltProfile profile = out.Take();
  const size_t size = profile.text.size() + Join(profile.parameters, " -D").size();
  if (size > kMaxProfileBytes) {
    throw UserError("the Seatbelt profile takes " + std::to_string(size) +
                    " bytes, and the limit is " + std::to_string(kMaxProfileBytes) +
                    "; in the policy's file keys, name directories instead of many files");
  }
  return profile;
}

std::string DescribeSeatbeltProfile(std::string_view summary, const SeatbeltProfile& profile) {
  std::string text;
  for (const std::string_view line : Split(Trim(summary), '\n'))
    text.append("; ").append(line) += '\n';
  text += "\n" + profile.text;
  if (!profile.parameters.empty()) text += "\n; Parameters, with escapes for display\n";
  for (const std::string& parameter : profile.parameters) {
    text += "; -D" + Printable(parameter) + "\n";
  }
  return text;
}

}  // namespace agentjail
