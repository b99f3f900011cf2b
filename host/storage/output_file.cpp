#include "host/storage/output_file.hpp"

#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

namespace fusegrad::host {

namespace fs = std::filesystem;

namespace {

/// Every draft there has been. The list only grows, so that a signal handler can walk it at any moment.
struct Draft {
  std::string path;
  const Draft* earlier;
};
std::atomic<const Draft*> latest_draft;

void list_draft(const std::string& path) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (const Draft* draft = latest_draft; draft != nullptr; draft = draft->earlier) {
    if (draft->path == path) return;
  }
  latest_draft = new Draft{path, latest_draft};
}

}  // namespace

void OutputFile::remove_drafts() {
  for (const Draft* draft = latest_draft; draft != nullptr; draft = draft->earlier)
    unlink(draft->path.c_str());
}

OutputFile::OutputFile(const std::string& path, bool is_private)
    : name_(path == "-" ? "standard output" : path) {
  if (path == "-") return;
  const fs::file_status existing = fs::status(path);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    file_ = std::fopen(path.c_str(), "wb");
  } else {
    destination_ = fs::weakly_canonical(path);  // Through a link, not over it.
    draft_ = destination_.string() + ".partial-" + std::to_string(getpid());
    list_draft(draft_);
    unlink(draft_.c_str());  // A process with this id may have been killed while it wrote.
    const int descriptor =
        open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_private ? 0600 : 0666);
    file_ = descriptor >= 0 ? fdopen(descriptor, "wb") : nullptr;
  }
  if (file_ == nullptr) fail();
  std::error_code ignored;
  if (fs::is_regular_file(existing) && !is_private) fs::permissions(draft_, existing.permissions(), ignored);
}

OutputFile::~OutputFile() {
  if (file_ != nullptr && file_ != stdout) std::fclose(file_);
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

void OutputFile::write(std::string_view text) {
  constexpr std::size_t kBlock = 1 << 16;  // The C library's own are so small that the calls show.
  pending_ += text;
  if (pending_.size() >= kBlock) flush();
}

void OutputFile::flush() {
  if (std::fwrite(pending_.data(), 1, pending_.size(), file_) != pending_.size()) fail();
  pending_.clear();
}

void OutputFile::sync() {
  flush();
  if (std::fflush(file_) != 0 || (!draft_.empty() && fsync(fileno(file_)) != 0)) fail();
}

void OutputFile::close() {
  if (file_ == nullptr) return;
  flush();
  std::FILE* file = std::exchange(file_, nullptr);
  if ((file == stdout ? std::fflush(file) : std::fclose(file)) != 0) fail();
}

bool OutputFile::is_terminal() const { return file_ != nullptr && isatty(fileno(file_)) != 0; }

void OutputFile::commit() {
  close();
  if (!draft_.empty() && std::rename(draft_.c_str(), destination_.c_str()) != 0) fail();
  draft_.clear();
}

void OutputFile::fail() const {
  throw std::system_error(errno, std::generic_category(), "cannot write " + name_);
}

}  // namespace fusegrad::host
