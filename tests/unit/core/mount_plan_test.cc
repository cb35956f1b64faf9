#include "policy/launch/mount_plan.h"

#include <gtest/gtest.h>

#include "base/path.h"
#include "policy/launch/repair.h"
#include "tests/unit/core/machine.h"

namespace agentjail {
namespace {

MountPlan PlanFor(Machine& machine) {
  const Spec& spec = machine.Resolve();
  return PlanMounts(spec, spec.files, machine.host);
}

std::vector<std::string> PathsOf(const MountPlan& plan, v1::MountStep::Kind kind) {
  std::vector<std::string> paths;
  for (const v1::MountStep& step : plan.steps) {
    if (step.kind() == kind) paths.push_back(step.path());
  }
  return paths;
}

TEST(MountPlan, MakesNothingInTheProjectAndPinsWhatHoldsACarveOut) {
  Machine machine;
  machine.host.AddFile("/home/dev/shop/a/b/.env").AddDirectory("/home/dev/shop/.github");
  const MountPlan plan = PlanFor(machine);
  for (const v1::MountStep& step : plan.steps) {
    if (!Contains("/home/dev/shop", ParentOf(step.path()))) continue;
    EXPECT_FALSE(step.make_mount_point()) << step.path();
    EXPECT_NE(machine.host.Stat(step.path()).kind, NodeKind::kAbsent) << step.path();
  }
  EXPECT_EQ(
      PathsOf(plan, v1::MountStep::PIN),
      (std::vector<std::string>{"/home/dev/shop/.git", "/home/dev/shop/a", "/home/dev/shop/a/b"}));
}

TEST(MountPlan, BindsNothingThatHoldsASecretOfHome) {
  Machine machine;
  machine.host.AddFile("/home/dev/.local/share/keyrings/login")
      .AddFile("/home/dev/.local/share/fonts/a");
  for (const std::string& path : PathsOf(PlanFor(machine), v1::MountStep::BIND)) {
    EXPECT_FALSE(Contains(path, "/home/dev/.ssh")) << path;
    EXPECT_FALSE(Contains(path, "/home/dev/.aws")) << path;
  }
}

TEST(Repair, BindsAReplacedFileAndShowsNoNewDotfile) {
  Machine machine;
  const MountPlan plan = PlanFor(machine);
  machine.host.AddFile("/home/dev/.netrc.tmp").AddFile("/home/dev/shop/.mcp.json");
  const v1::MountJob job = PlanRepair(
      machine.spec, plan, machine.host,
      {"/home/dev/.netrc.tmp", "/home/dev/shop/.git/config", "/home/dev/shop/.mcp.json"});
  ASSERT_EQ(job.changes_size(), 1);
  EXPECT_EQ(job.changes(0).steps(0).path(), "/home/dev/shop/.git/config");
  EXPECT_FALSE(job.changes(0).steps(0).writable());
}

}  // namespace
}  // namespace agentjail
