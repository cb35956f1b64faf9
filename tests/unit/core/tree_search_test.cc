#include "daemon/host/tree_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "base/text.h"

namespace agentjail {
namespace {

class TreeSearchTest : public testing::Test {
 protected:
  ~TreeSearchTest() override { std::filesystem::remove_all(root_); }

  static std::string MakeRoot() {
    std::string pattern = testing::TempDir() + "tree-XXXXXX";
    return std::filesystem::canonical(mkdtemp(pattern.data()));
  }

  // Runs `script` in the tree, and returns what the search then finds.
  std::string After(const std::string& script) {
    EXPECT_EQ(std::system(("cd " + ShellQuote(root_) + " && " + script).c_str()), 0);
    std::vector<std::string> paths = search_.Matches().paths;
    for (std::string& path : paths) path.erase(0, root_.size() + 1);
    std::sort(paths.begin(), paths.end());
    return Join(paths, " ");
  }

  const std::string root_ = MakeRoot();
  TreeSearch search_{{root_, {"*.key"}, /*untracked_only=*/true}};
};

TEST_F(TreeSearchTest, FollowsChangesBetweenLaunches) {
  EXPECT_EQ(After("touch a.key b.txt"), "a.key");
  EXPECT_EQ(After("mkdir -p x/y && touch x/y/c.key && mv b.txt b.key && rm a.key"),
            "b.key x/y/c.key");
  EXPECT_EQ(After("mv x z"), "b.key z/y/c.key");
  EXPECT_EQ(After("touch z/y/d.key && rm z/y/c.key"), "b.key z/y/d.key");
  EXPECT_EQ(After("rm -r z"), "b.key");
}

TEST_F(TreeSearchTest, SkipsWhatGitTracksAndDirectoriesThatItIgnores) {
  EXPECT_EQ(
      After("git init -q && mkdir out node_modules && touch a.key out/b.key node_modules/c.key"),
      "a.key out/b.key");
  EXPECT_EQ(After("printf 'out/\\n*.key\\n' > .gitignore"), "a.key");
  EXPECT_EQ(After("git add -f a.key"), "");
  EXPECT_EQ(After("git rm -q --cached a.key"), "a.key");
}

TEST_F(TreeSearchTest, SeesAnIgnoreFileEditedInPlaceAndAnIgnoredDirectoryBecomeARepository) {
  EXPECT_EQ(
      After("git init -q && mkdir a b && touch a/a.key b/b.key && ls >.gitignore && sleep .05"),
      "");
  EXPECT_EQ(After("echo b >.gitignore && sleep .05"), "a/a.key");
  EXPECT_EQ(After("git init -q b"), "a/a.key b/b.key");
}

TEST_F(TreeSearchTest, FollowsDirectoriesThatSwapNames) {
  EXPECT_EQ(After("mkdir -p a/x/deep b/x/deep && touch a/x/deep/a.key b/x/deep/b.key"),
            "a/x/deep/a.key b/x/deep/b.key");
  EXPECT_EQ(After("mv a/x t && mv b/x a/x && mv t b/x"), "a/x/deep/b.key b/x/deep/a.key");
  EXPECT_EQ(After("rm a/x/deep/b.key && touch b/x/deep/c.key"), "b/x/deep/a.key b/x/deep/c.key");
  EXPECT_EQ(After("rm -r b/x && mkdir -p b/x/deep"), "");
  EXPECT_EQ(After("touch a/x/deep/d.key b/x/deep/e.key"), "a/x/deep/d.key b/x/deep/e.key");
}

TEST_F(TreeSearchTest, AgreesWithAWalkAfterRandomChanges) {
  namespace fs = std::filesystem;
  std::mt19937 random(1);
  const auto place = [&] {
    fs::path path = root_;
    for (size_t depth = 1 + random() % 3; depth > 0; --depth) path /= std::to_string(random() % 3);
    return path;
  };
  for (int step = 0; step < 600; ++step) {
    std::error_code impossible;
    const fs::path path = place();
    const size_t change = random() % 10;
    if (change < 3) fs::create_directories(path, impossible);
    if (change >= 3 && change < 6) std::ofstream(path / (std::to_string(step) + ".key")) << "";
    if (change >= 6 && change < 9) fs::rename(path, place(), impossible);
    if (change == 9) fs::remove_all(path, impossible);
    if (random() % 3 != 0) continue;
    if (random() % 8 == 0) usleep(25'000);  // So that change times come to be trusted.
    std::vector<std::string> walked;
    for (const fs::directory_entry& found : fs::recursive_directory_iterator(root_)) {
      if (found.path().extension() == ".key") walked.push_back(found.path());
    }
    std::sort(walked.begin(), walked.end());
    ASSERT_EQ(search_.Matches().paths, walked) << step;
  }
}

TEST_F(TreeSearchTest, DoesNotWaitOnAFifo) {
  EXPECT_EQ(After("git init -q && mkdir -p a/b && mkfifo a/.gitignore && touch a/b/c.key"),
            "a/b/c.key");
}

}  // namespace
}  // namespace agentjail
