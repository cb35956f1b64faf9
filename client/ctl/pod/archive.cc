#include "client/ctl/pod/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail::pod {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;
using ArchiveEntry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

// tar alone cannot tell a stream that was cut between two files from a whole one.
constexpr std::string_view kLastEntry = ".";

// An exception cannot pass through libarchive, so it waits here.
template <typename Function>
struct Callback {
  const Function& function;
  std::exception_ptr failure;
  std::string block;

  void Require(la_ssize_t result, archive* stream) const {
    if (failure) std::rethrow_exception(failure);
    if (result >= 0) return;
    const int error = archive_errno(stream);
    if (error == ENOSPC || error == EDQUOT) throw std::system_error(error, std::generic_category());
    const char* cause = archive_error_string(stream);
    throw UserError(std::string("the transfer broke: ") + (cause != nullptr ? cause : "bad data"));
  }
};

la_ssize_t WriteBlock(archive*, void* data, const void* bytes, size_t size) {
  auto& sink = *static_cast<Callback<ByteSink>*>(data);
  try {
    if (!sink.failure) sink.function({static_cast<const char*>(bytes), size});
  } catch (...) {
    sink.failure = std::current_exception();
  }
  return sink.failure ? -1 : static_cast<la_ssize_t>(size);
}

la_ssize_t ReadBlock(archive*, void* data, const void** bytes) {
  auto& source = *static_cast<Callback<ByteSource>*>(data);
  try {
    source.block = source.function();
  } catch (...) {
    source.failure = std::current_exception();
    return -1;
  }
  *bytes = source.block.data();
  return static_cast<la_ssize_t>(source.block.size());
}

class Packer {
 public:
  Packer(const ByteSink& sink, const PackOptions& options) : options_(options), sink_{sink} {
    Require(archive_write_set_format_gnutar(stream_.get()));  // Its names are bytes.
    Require(archive_write_add_filter_zstd(stream_.get()));
    Require(archive_write_set_bytes_in_last_block(stream_.get(), 1));
    Require(archive_write_open(stream_.get(), &sink_, nullptr, WriteBlock, nullptr));
  }
  Packer(const Packer&) = delete;
  ~Packer() { archive_write_fail(stream_.get()); }

  bool Add(const std::string& source, const std::string& path, const struct stat& status) {
    const Packing packing = options_.choose ? options_.choose(path, status) : Packing::kWhole;
    if (packing == Packing::kLeftOut) return false;
    const ArchiveEntry entry = NewEntry(path, status.st_mode);
    archive_entry_set_mtime(entry.get(), std::max<time_t>(status.st_mtime, 0), 0);
    UniqueFd file;
    if (S_ISLNK(status.st_mode)) {
      const std::optional<std::string> target = ReadLink(source);
      if (!target) return false;
      archive_entry_set_symlink(entry.get(), target->c_str());
    } else if (S_ISREG(status.st_mode) && packing == Packing::kAsInBase) {
      archive_entry_set_hardlink(entry.get(), path.c_str());
    } else if (S_ISREG(status.st_mode)) {
      file = OpenUnlessMoved(source, status);
      if (!file) return false;
      archive_entry_set_size(entry.get(), status.st_size);
    } else if (!S_ISDIR(status.st_mode)) {
      return false;
    }
    Require(archive_write_header(stream_.get(), entry.get()));
    if (file) AddContent(file.get(), source);
    return true;
  }

  void Finish() {
    const ArchiveEntry last = NewEntry(std::string(kLastEntry), S_IFREG);
    Require(archive_write_header(stream_.get(), last.get()));
    Require(archive_write_close(stream_.get()));
  }

 private:
  static ArchiveEntry NewEntry(const std::string& path, mode_t mode) {
    ArchiveEntry entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), mode);
    return entry;
  }

  // A running command may have put a link where a directory on the way was.
  static UniqueFd OpenUnlessMoved(const std::string& source, const struct stat& expected) {
    UniqueFd file;
    try {
      const UniqueFd parent = OpenWithoutLinks(AT_FDCWD, std::string(ParentOf(source)));
      const std::string name(BaseName(source));
      file.reset(
          Check(openat(parent.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC),
                "read", source));
    } catch (const std::system_error& error) {
      if (error.code().value() == EACCES) throw;
      return {};
    }
    struct stat status {};
    Check(fstat(file.get(), &status), "examine", source);
    return (status.st_mode & S_IFMT) == (expected.st_mode & S_IFMT) ? std::move(file) : UniqueFd();
  }

  void AddContent(int file, const std::string& source) {
    char block[1 << 16];
    while (const ssize_t count = Check(read(file, block, sizeof block), "read", source)) {
      const la_ssize_t taken = archive_write_data(stream_.get(), block, count);
      Require(taken);
      if (options_.progress) options_.progress(taken);
      if (taken < count) return;  // It has grown meanwhile.
    }
  }

  void Require(la_ssize_t result) const { sink_.Require(result, stream_.get()); }

  const PackOptions& options_;
  Callback<ByteSink> sink_;
  Archive stream_{archive_write_new(), archive_write_free};
};

bool IsBeneath(std::string_view path) {
  return std::ranges::none_of(Split(path, '/'), [](std::string_view name) {
    return name.empty() || name == "." || name == "..";
  });
}

// Only the name, type, permissions and time of `given` count.
ArchiveEntry PlaceEntry(archive_entry* given, std::string path, const std::string& root,
                        const std::string& base) {
  if (path.ends_with('/')) path.pop_back();
  const mode_t type = archive_entry_filetype(given);
  const bool in_base = archive_entry_hardlink(given) != nullptr;
  const bool is_link = type == AE_IFLNK && archive_entry_symlink(given) != nullptr;
  if (path.empty() || !IsBeneath(path) ||
      (in_base ? base.empty() : type != AE_IFREG && type != AE_IFDIR && !is_link)) {
    throw UserError("the transfer holds " + path + ", which is no file of a project");
  }
  ArchiveEntry entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), JoinPath(root, path).c_str());
  if (in_base) {
    archive_entry_set_hardlink(entry.get(), JoinPath(base, path).c_str());
    return entry;
  }
  const mode_t least = type == AE_IFDIR ? 0700 : 0400;
  archive_entry_set_mode(entry.get(), type | (archive_entry_perm(given) & 0777) | least);
  archive_entry_set_mtime(entry.get(), archive_entry_mtime(given), 0);
  if (is_link) archive_entry_set_symlink(entry.get(), archive_entry_symlink(given));
  if (type == AE_IFREG) archive_entry_set_size(entry.get(), archive_entry_size(given));
  return entry;
}

}  // namespace

void WalkTree(const std::string& root, const PathVisitor& visit) {
  std::vector<std::string> waiting = {""};
  while (!waiting.empty()) {
    const std::string directory = std::move(waiting.back());
    waiting.pop_back();
    std::error_code error;
    const std::string place = JoinPath(root, directory);
    for (const auto& entry : std::filesystem::directory_iterator(place, error)) {
      const std::string path = directory + entry.path().filename().string();
      struct stat status {};
      if (lstat(entry.path().c_str(), &status) == -1) continue;
      if (visit(path, status) && S_ISDIR(status.st_mode)) waiting.push_back(path + "/");
    }
    if (error && (directory.empty() || error.value() != ENOENT)) {
      throw std::system_error(error, "list " + place);
    }
  }
}

void Pack(const std::string& root, const ByteSink& sink, const PackOptions& options) {
  Packer packer(sink, options);
  WalkTree(root, [&](const std::string& path, const struct stat& status) {
    return packer.Add(JoinPath(root, path), path, status);
  });
  packer.Finish();
}

void Unpack(const ByteSource& source, const std::string& root, const std::string& base) {
  Callback<ByteSource> input{source};
  const Archive stream(archive_read_new(), archive_read_free);
  const Archive disk(archive_write_disk_new(), archive_write_free);
  archive_read_support_format_tar(stream.get());
  archive_read_support_filter_zstd(stream.get());
  archive_write_disk_set_options(
      disk.get(), ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS);
  input.Require(archive_read_open(stream.get(), &input, nullptr, ReadBlock, nullptr), stream.get());
  bool whole = false;
  archive_entry* given = nullptr;
  for (int result = 0; (result = archive_read_next_header(stream.get(), &given)) != ARCHIVE_EOF;) {
    input.Require(result, stream.get());
    const char* path = archive_entry_pathname(given);
    whole = path != nullptr && path == kLastEntry;
    if (whole) continue;
    const ArchiveEntry entry = PlaceEntry(given, path != nullptr ? path : "", root, base);
    input.Require(archive_read_extract2(stream.get(), entry.get(), disk.get()), stream.get());
  }
  if (!whole) throw UserError("the transfer broke: it ended early");
  input.Require(archive_write_close(disk.get()), disk.get());
}

}  // namespace agentjail::pod
