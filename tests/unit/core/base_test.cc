#include <gtest/gtest.h>

#include "base/path.h"
#include "base/text.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

TEST(Path, ContainsComparesComponents) {
  EXPECT_TRUE(Contains("/srv/app", "/srv/app"));
  EXPECT_TRUE(Contains("/", "/srv"));
  EXPECT_FALSE(Contains("/srv/app", "/srv/app-secrets"));
  EXPECT_FALSE(Contains("", "/srv"));
}

TEST(Path, NormalizesAndExpands) {
  EXPECT_EQ(NormalizePath("//a/./b/../../../c/"), "/c");
  EXPECT_EQ(ExpandHome("${HOME}/a", "/home/dev"), "/home/dev/a");
  EXPECT_EQ(ExpandHome("~other/a", "/home/dev"), "~other/a");
  EXPECT_EQ(AbbreviateHome("/home/developer", "/home/dev"), "/home/developer");
}

TEST(Path, ResolvesLinksAsTheKernelDoes) {
  FakeHost host;
  host.AddFile("/real/deep/file").AddLink("/link", "real/deep").AddLink("/loop", "/loop");
  const ResolvedPath resolved = ResolvePath(host, "/link/../deep/file");
  EXPECT_EQ(resolved.path, "/real/deep/file");
  EXPECT_EQ(resolved.links, std::vector<std::string>{"/link"});
  EXPECT_EQ(ResolvePath(host, "/link/new/file").path, "/real/deep/new/file");
  EXPECT_EQ(ResolvePath(host, "/loop/file").kind, NodeKind::kAbsent);
  EXPECT_EQ(ResolvePath(host, std::string_view("/real/deep/..\0/x", 16)).path, "/real");
}

TEST(Text, NothingPrintedCanDriveATerminal) {
  for (const std::string_view text : {"\x1b[2J", "a\rb", "a\nb", "\xc2\x9b", "\xff"}) {
    for (const char byte : Printable(text))
      EXPECT_TRUE(byte >= ' ' && byte <= '~') << Printable(text);
  }
  EXPECT_EQ(Printable("été"), "été");
}

TEST(Text, QuotesOnlyWhatAShellWouldRead) {
  EXPECT_EQ(ShellQuote("a/b.txt"), "a/b.txt");
  EXPECT_EQ(ShellQuote("$(x) y"), "'$(x) y'");
  EXPECT_EQ(ShellQuote(""), "''");
}

}  // namespace
}  // namespace agentjail
