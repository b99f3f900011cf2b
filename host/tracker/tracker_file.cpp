/// docs/tracks.md describes the file.
#include "host/tracker/tracker_state.hpp"

namespace fusegrad {
namespace {

constexpr host::FileKind kTrackerFile{"FGTRACKS", 1, "a tracker's file"};

host::ArchiveReader content_of(std::string_view bytes) {
  kTrackerFile.check(bytes);
  const std::optional<std::string_view> content = host::take_record(bytes);
  if (!content) throw host::UnusableFile("it is damaged: it ends too soon");
  if (!bytes.empty()) throw host::UnusableFile("it is damaged: something follows its end");
  return {*content};
}

/// The checksum has passed, so what the library refuses was written by something else.
auto as_damage(const auto& read) {
  try {
    return read();
  } catch (const std::invalid_argument& fault) {
    throw host::UnusableFile(std::string("it is damaged: ") + fault.what());
  }
}

}  // namespace

void Tracker::State::read_tracks(host::ArchiveReader& in) {
  in(stats.messages, stats.expired, stats.over_limit, next_serial);
  const int dim = in.get<int>();
  if (dim < 0 || dim > kMaxStateDim || (tracks && dim != job.dim)) host::refuse_as_damaged();
  if (dim > 0) begin(dim);
  for (const Id& sender : in.get<std::vector<Id>>()) preprocessor->number(sender);
  if (tracks) tracks->read(in);
  if (!in.bytes.empty()) host::refuse_as_damaged();
}

std::string Tracker::to_bytes() const {
  const State& state = *state_;
  if (state.saved_settings.empty()) state.saved_settings = host::save_settings(state.options);
  const Numbering& numbered = state.preprocessor->senders();
  std::vector<Id> senders;
  senders.reserve(numbered.size());
  for (Index sender = 0; sender < numbered.size(); ++sender) senders.emplace_back(numbered[sender]);
  host::ArchiveWriter out;
  out(state.saved_settings, state.stats.messages, state.stats.expired, state.stats.over_limit,
      state.next_serial, state.job.dim, senders);
  if (state.tracks) state.tracks->write(out);
  std::string bytes = kTrackerFile.header();
  host::append_record(bytes, out.bytes);
  return bytes;
}

Tracker Tracker::from_bytes(std::string_view bytes, Runtime runtime) {
  return as_damage([&] {
    host::ArchiveReader in = content_of(bytes);
    Tracker tracker(host::load_settings(in.get<host::SavedSettings>()), std::move(runtime));
    tracker.state_->read_tracks(in);
    return tracker;
  });
}

void Tracker::restore_bytes(std::string_view bytes) {
  host::ArchiveReader in = content_of(bytes);
  const std::string differs =
      host::first_difference(host::save_settings(options()), in.get<host::SavedSettings>());
  if (!differs.empty())
    throw host::UnusableFile("it was made under other settings: `" + differs + "` differs");
  Tracker restored(options(), state_->runtime);
  as_damage([&] { restored.state_->read_tracks(in); });
  *this = std::move(restored);
}

void Tracker::save(const std::filesystem::path& path) const { host::replace_file(path, to_bytes()); }

Tracker Tracker::load(const std::filesystem::path& path, Runtime runtime) {
  std::unique_ptr<Tracker> tracker;
  host::with_file(
      path, [&](std::string_view bytes) { tracker = std::make_unique<Tracker>(from_bytes(bytes, runtime)); });
  return std::move(*tracker);
}

void Tracker::restore(const std::filesystem::path& path) {
  host::with_file(path, [&](std::string_view bytes) { restore_bytes(bytes); });
}

}  // namespace fusegrad
