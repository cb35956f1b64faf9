#include "policy/agents/explain.h"

#include <gmock/gmock.h>

#include "proto/tool.pb.h"
#include "tests/unit/fake_host.h"

namespace agentjail::agents {
namespace {

class ExplainTest : public testing::Test {
 protected:
  ExplainTest() {
    spec_.files.Set({"/usr", Access::kRead, PathClass::kSystem});
    spec_.files.Set({"/home/dev", Access::kRead, PathClass::kHome});
    spec_.files.Set({"/home/dev/.ssh", Access::kNone, PathClass::kSecret});
    spec_.files.Set({"/home/dev/shop", Access::kWrite, PathClass::kProject});
    spec_.files.Set({"/home/dev/shop/.git/config", Access::kRead, PathClass::kTrigger});
    host_.AddFile("/home/dev/shop/.git/config").AddFile("/srv/data").AddFile("/home/dev/my notes");
  }

  std::string Explain(const char* command, const char* output,
                      const std::vector<RefusedHost>& hosts = {}) {
    v1::ExplainRequest request;
    request.mutable_call()->set_command(command);
    request.mutable_call()->set_directory("/home/dev/shop");
    request.set_output(output);
    return DescribeRefusals(FindRefusals(spec_, host_, request, hosts));
  }

  FakeHost host_;
  Spec spec_{.tier = Tier::kFull,
             .home = "/home/dev",
             .directory = "/home/dev/shop",
             .policy = std::make_shared<Policy>()};
};

TEST_F(ExplainTest, FindsThePathInEachProgramsWording) {
  for (const char* output :
       {"touch: cannot touch '/home/dev/my notes': Read-only file system",
        "touch: cannot touch ‘../my notes’: Read-only file system",
        "/usr/bin/bash: line 1: /home/dev/my notes: Read-only file system",
        "Output: /usr/bin/bash: line 1: /home/dev/my notes: Read-only file system",
        "Output: /usr/bin/tee: /home/dev/my notes: Read-only file system",
        "web: /usr/bin/bash: line 12: /home/dev/my notes: Read-only file system",
        "OSError: [Errno 30] Read-only file system: '/home/dev/my notes'",
        "Error: EROFS: read-only file system, open '/home/dev/my notes'",
        "error: failed to write `/home/dev/my notes`\n  Read-only file system (os error 30)"}) {
    const std::string explanation = Explain("make", output);
    EXPECT_THAT(explanation, testing::HasSubstr("agentjailctl allow write '/home/dev/my notes'\n"))
        << output;
    EXPECT_THAT(explanation, testing::Not(testing::HasSubstr("/usr")));
  }
  EXPECT_THAT(Explain("make", "cat: /home/dev/.ssh/key: Permission denied"),
              testing::HasSubstr("agentjailctl allow read /home/dev/.ssh/key\n"));
  EXPECT_THAT(Explain("make", "cat: /srv/data: No such file or directory"),
              testing::HasSubstr("agentjailctl allow read /srv/data\n"));
}

TEST_F(ExplainTest, TakesNoBlameForOtherFailures) {
  for (const char* output :
       {"cat: /usr/private: Permission denied", "sh: 1: ./run: Permission denied",
        "cat: /srv/absent: No such file or directory", "Could not resolve host: pypi.org"}) {
    EXPECT_EQ(Explain("make", output), "");
  }
}

TEST_F(ExplainTest, SaysThatAPushLanded) {
  EXPECT_THAT(Explain("git push -u origin topic",
                      "error: could not write config file .git/config: Device or resource busy"),
              testing::HasSubstr("the push landed"));
}

TEST_F(ExplainTest, TiesARefusedHostToTheCall) {
  const std::vector<RefusedHost> hosts = {{"early.test"}, {"late.test", "", "", true}};
  EXPECT_THAT(Explain("./fetch", "Name or service not known", hosts),
              testing::AllOf(testing::HasSubstr("allow host late.test\n"),
                             testing::Not(testing::HasSubstr("early"))));
  EXPECT_THAT(Explain("curl https://early.test/x", "", hosts),
              testing::AllOf(testing::HasSubstr("allow host early.test\n"),
                             testing::Not(testing::HasSubstr("late"))));
}

}  // namespace
}  // namespace agentjail::agents
