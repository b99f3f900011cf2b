#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "fusegrad/plan.hpp"
#include "host/pipeline/engine_inputs.hpp"
#include "host/tracker/live_tracks.hpp"
#include "host/tracker/saved_settings.hpp"

namespace fusegrad {

/// Takes messages by their ids to `LiveTracks`, by way of the pipeline's preprocessing.
struct Tracker::State {
  State(TrackerOptions given, Runtime its_runtime);

  /// Makes all that depends on the number of the messages' kept axes.
  void begin(int dim);
  void add_one(const InfoView& message);
  void add_rows(const MessageBatch& messages, std::span<const Index> rows, Repeats repeats);
  void give_degrees(TrackStates& states) const;
  void read_tracks(host::ArchiveReader& in);

  TrackerOptions options;
  Runtime runtime;
  host::Job job;
  std::unique_ptr<host::Preprocessor> preprocessor;
  std::unique_ptr<Plan> plan;
  std::unique_ptr<host::LiveTracks> tracks;  ///< Once the number of axes is known
  Stats stats;
  std::uint64_t next_serial = 0;
  TrackUpdates updates;
  mutable host::SavedSettings saved_settings;  ///< Once they are first needed

 private:
  [[nodiscard]] ResumableFilter filter_for(int drifting_senders);
  void make_plan();
  void add_constants(ArrayViews& arrays) const;
  [[nodiscard]] bool is_plain(const InfoView& message) const;
  void add_plain(const InfoView& message);
  void admit(const MessageBatch& messages, std::span<const Index> rows);
  void run(std::span<const double> rows, const Filtered& out, Repeats repeats);
  void run_converted(const MessageBatch& messages, Repeats repeats);
  Filtered room_for(std::size_t count);
  void finish(std::size_t count);

  bool has_plain_settings_ = false;
  std::size_t planned_models_ = 0;

  // These arrays describe the messages that a call has admitted.
  std::vector<Index> admitted_;   ///< Their rows in the batch
  std::vector<Index> positions_;  ///< Their rows in the results
  std::vector<Index> senders_;
  std::vector<std::string_view> objects_;
  std::vector<double> rows_;
  host::EngineInputs inputs_;
  std::vector<Status> refusals_;  ///< For every message
};

}  // namespace fusegrad
