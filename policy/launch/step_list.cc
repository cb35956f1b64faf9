#include "policy/launch/step_list.h"

#include "base/state.h"
#include "policy/files/device_paths.h"

namespace agentjail {

using Step = v1::MountStep;

Step& StepList::Add(Step::Kind kind, std::string_view path, uint32_t mode) {
  Step& step = steps_.emplace_back();
  step.set_kind(kind);
  step.set_path(std::string(path));
  step.set_mode(mode);
  return step;
}

Step& StepList::Bind(std::string_view path, std::string_view source, bool writable) {
  Step& step = Add(Step::BIND, path);
  if (source != path) step.set_source(std::string(source));
  step.set_writable(writable);
  return step;
}

Step& StepList::BindInside(std::string_view path, std::string_view source) {
  Step& step = Add(Step::BIND_INSIDE, path);
  step.set_source(std::string(source));
  return step;
}

Step& StepList::Tmpfs(std::string_view path, uint32_t mode, bool writable) {
  Step& step = Add(Step::TMPFS, path, mode);
  step.set_writable(writable);
  return step;
}

Step& StepList::File(std::string_view path, std::string_view content, uint32_t mode) {
  Step& step = Add(Step::FILE, path, mode);
  step.set_source(std::string(content));
  return step;
}

Step& StepList::Symlink(std::string_view path, std::string_view target) {
  Step& step = Add(Step::SYMLINK, path);
  step.set_source(std::string(target));
  return step;
}

void StepList::AddDevices(const Spec& spec) {
  for (const std::string_view device : kHarmlessDevices) {
    Step& step = Bind(device, device, /*writable=*/false);  // Read-only stops chmod, not use.
    step.set_make_mount_point(true);
    step.set_optional(true);
  }
  // A new devpts keeps the user's other terminals out of reach. ttyname(3) finds this one here.
  Add(Step::DEVPTS, "/dev/pts").set_make_mount_point(true);
  if (!spec.terminal.empty()) {
    Step& step = Bind("/dev/console", spec.terminal, /*writable=*/false);
    step.set_make_mount_point(true);
    step.set_optional(true);
  }
  Symlink("/dev/ptmx", "pts/ptmx");
  Symlink("/dev/fd", "/proc/self/fd");
  Symlink("/dev/stdin", "/proc/self/fd/0");
  Symlink("/dev/stdout", "/proc/self/fd/1");
  Symlink("/dev/stderr", "/proc/self/fd/2");
  Add(Step::DIRECTORY, kInsideDirectory, 0755);
  File(kFileMask, "", 0);
  Add(Step::DIRECTORY, kDirectoryMask, 0);
}

void StepList::AddKernelDirectories(const Spec& spec, bool root_is_empty) {
  const bool nested = !spec.enclosing.empty();
  if (nested) {
    Bind("/dev", "/dev", /*writable=*/false).set_make_mount_point(root_is_empty);
  } else {
    root_is_empty ? Add(Step::DIRECTORY, "/dev", 0755) : Tmpfs("/dev", 0755, /*writable=*/false);
    AddDevices(spec);
  }
  Tmpfs("/dev/shm", 01777, /*writable=*/true).set_make_mount_point(!nested);

  Step& proc = spec.private_processes ? Add(Step::PROC, "/proc") : Bind("/proc", "/proc", true);
  proc.set_make_mount_point(root_is_empty);
  if (nested) return;  // The enclosing sandbox's covers came along.
  for (const std::string_view path : kKernelSettings) {
    if (spec.uid == 0 || path == "/proc/sys") BindInside(path, path);
  }
}

}  // namespace agentjail
