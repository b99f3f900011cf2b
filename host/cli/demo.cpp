/// Tells the story of one simulated fleet, by running the other commands on its files.
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include <fmt/ranges.h>

#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"
#include "host/cli/demo_fleet.hpp"
#include "host/io/source.hpp"
#include "host/storage/output_file.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::cli::demo {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr int kLoggedSeconds = 60;

struct DemoOptions : host::Options {
  DemoOptions() : Options(host::kForRuntime) {}

  std::string folder;
};

/// Where the files go. With no name it is a temporary folder, which is removed afterwards.
class Folder {
 public:
  explicit Folder(const std::string& name) : path_(name), is_temporary_(name.empty()) {
    if (name.starts_with('-')) path_ = "." / path_;  // Or its files would be taken for flags.
    if (!is_temporary_) {
      std::error_code error;
      fs::create_directories(path_, error);
      if (error) throw std::system_error(error, "cannot make the folder " + name);
      return;
    }
    std::string pattern = fs::temp_directory_path() / "fusegrad-demo-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot make the folder " + pattern);
    path_ = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    if (is_temporary_) fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path operator/(const std::string& file) const { return path_ / file; }
  /// Returns a file's name as the user sees it.
  [[nodiscard]] std::string shown(const std::string& file) const {
    return is_temporary_ ? file : (path_ / file).string();
  }

  /// The demo's files have names that a user's own are likely to have. So this throws unless the folder is
  /// empty, or an earlier demo has left this very file in it.
  void check_is_free(const std::string& file, const std::string& text) const {
    std::ostringstream present;
    present << std::ifstream(path_ / file).rdbuf();
    if (!fs::is_empty(path_) && present.str() != text)
      throw std::invalid_argument(path_.string() + " holds other files; give --folder a new or empty one");
  }

  void write(const std::string& file, const std::string& text) const {
    host::OutputFile output(path_ / file);
    output.write(text);
    output.commit();
  }

  /// Returns the numbers in one sender's row of a file, by column.
  [[nodiscard]] std::map<std::string, double> row_of(const std::string& file, std::string_view sender) const {
    host::Input input((path_ / file).string());
    const auto table = input.table({[](auto /*names*/) { return std::string_view(); }, "any header"});
    std::map<std::string, double> row;
    while (table->next()) {
      if (table->cell(0) != sender) continue;
      for (std::size_t column = 1; column < table->header().size(); ++column)
        row[table->header()[column]] = wire::parse_number(table->cell(column)).value_or(NAN);
    }
    return row;
  }

 private:
  fs::path path_;
  bool is_temporary_;
};

std::string quoted_for_a_shell(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/";
  if (word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::string sightings_file() {
  std::string text = "sender,object,time,range,bearing,std_range,std_bearing\n";
  for (const auto& [robot, cart, time, range, bearing] : simulate(kLoggedSeconds)) {
    text += fmt::format("{},{},{:.3f},{:.3f},{:.4f},{},{}\n", kRobots[robot], kCarts[cart], time, range,
                        bearing, kRangeNoise, kBearingNoise);
  }
  return text;
}

/// Returns a file with a row for each id and time. `place(k, time)` gives the numbers of the k-th id.
std::string log_file(std::string header, std::span<const std::string_view> ids, auto place) {
  std::string text = std::move(header) + '\n';
  for (std::size_t k = 0; k < ids.size(); ++k) {
    for (const double time : log_times(kLoggedSeconds))
      text += fmt::format("{},{},{:.4f}\n", ids[k], time, fmt::join(place(k, time), ","));
  }
  return text;
}

std::string faults_file() {
  std::string text = fmt::format("sender,{}\n", kFaultColumns);
  for (std::size_t robot = 0; robot < kRobots.size(); ++robot)
    text += fmt::format("{},{}\n", kRobots[robot], cells_of(kFaults[robot]));
  return text;
}

void print_faults(std::span<const Faults> learnt) {
  fmt::print(
      "\nWhat was learnt, and in brackets what was simulated:\n"
      "        range bias, m   bearing bias, rad   delay, s        factor on the variance\n");
  for (std::size_t robot = 0; robot < kRobots.size(); ++robot) {
    const Faults& found = learnt[robot];
    const Faults& truth = kFaults[robot];
    fmt::print("{}  {:+.3f} ({:+.1f})   {:+.3f} ({:+.2f})      {:+.3f} ({:+.1f})   {:.1f} ({:.0f})\n",
               kRobots[robot], found.bias_range, truth.bias_range, found.bias_bearing, truth.bias_bearing,
               found.delay, truth.delay, found.scale, truth.scale);
  }
}

class Story {
 public:
  explicit Story(const DemoOptions& options) : options_(options) {}

  [[nodiscard]] ExitCode tell() const {
    show_sightings();
    track_as_they_are();
    calibrate();
    track_again();
    go_live();
    if (options_.folder.empty())
      fmt::print("\nTo keep the files, and run those commands yourself, add --folder NAME.\n");
    return kDone;
  }

 private:
  void show_sightings() const {
    const std::string sightings = sightings_file();
    folder_.check_is_free("sightings.csv", sightings);
    folder_.write("sightings.csv", sightings);
    folder_.write("poses.csv", log_file("sender,time,x,y,yaw", kRobots, robot_pose));
    folder_.write("truth.csv", log_file("object,time,x,y", kCarts, cart_position));
    folder_.write("faults.csv", faults_file());
    fmt::print(
        "1. The raw sightings\n\n"
        "Three simulated robots drive round two carts for a minute, and report each cart's range and "
        "bearing.\n"
        "Each robot's sensor has a fault of its own.\n\n"
        "$ head -4 {}\n",
        quoted_for_a_shell(folder_.shown("sightings.csv")));
    std::istringstream lines(sightings);
    std::string line;
    for (int count = 0; count < 4 && std::getline(lines, line); ++count) fmt::print("{}\n", line);
  }

  void track_as_they_are() const {
    fmt::print(
        "\n2. What the fit says of each sensor\n\n"
        "track follows the carts, and tests each sensor against the tracks.\n\n");
    run("track sightings.csv --poses poses.csv -o tracks_before.csv");
  }

  void calibrate() const {
    fmt::print("\ncalibrate finds the faults. It never sees where the carts truly are.\n\n");
    run("calibrate sightings.csv --poses poses.csv --motion constant-velocity "
        "--learn bias,delay,scale,process-noise -o senders.csv");
    std::vector<Faults> learnt;
    for (const std::string_view robot : kRobots) {
      const auto row = folder_.row_of("senders.csv", robot);
      learnt.push_back({row.at("bias_range"), row.at("bias_bearing"), row.at("delay"), row.at("scale")});
    }
    print_faults(learnt);
  }

  void track_again() const {
    fmt::print(
        "\n3. Better tracks\n\n"
        "--senders takes the faults out. score compares both sets of tracks with the truth.\n\n");
    run("track sightings.csv --poses poses.csv --senders senders.csv -o tracks_after.csv");
    run("score tracks_before.csv --truth truth.csv --axes x,y -o score_before.csv");
    run("score tracks_after.csv --truth truth.csv --axes x,y -o score_after.csv");
    fmt::print("\nThe error of the tracks (RMS) was {:.3f} m before calibration, and is {:.3f} m after it.\n",
               folder_.row_of("score_before.csv", "*").at("rmse"),
               folder_.row_of("score_after.csv", "*").at("rmse"));
    if (options_.folder.empty()) return;
    fmt::print("\ntransform turns each sighting into a position, which can be drawn.\n\n");
    run("transform sightings.csv --poses poses.csv -o positions_before.csv");
    run("transform sightings.csv --poses poses.csv --senders senders.csv -o positions_after.csv");
  }

  void go_live() const {
    fmt::print(
        "\n4. The same fleet, learning live\n\n"
        "The robots start again, uncalibrated, and send each sighting to a loss node inside this program.\n"
        "The node tracks the carts, and answers with gradients. Each robot learns its faults from "
        "those.\n\n");
    print_faults(learn_live(runtime_, folder_ / "live.csv"));
  }

  /// Returns the flags that make another command compute where this one was told to.
  [[nodiscard]] Words runtime_flags() const {
    const RuntimeOptions& runtime = options_.runtime;
    const std::map<std::string, std::string> values{{"backend", runtime.backend},
                                                    {"device", std::to_string(runtime.device)},
                                                    {"threads", std::to_string(runtime.threads)}};
    Words flags;
    for (const std::string& name : options_.given)
      flags.insert(flags.end(), {flag_of(name), values.at(name)});
    return flags;
  }

  /// Prints a command line and runs it. A word that ends in .csv is a file in the folder.
  void run(const std::string& line) const {
    Words words{program_invocation_name};
    Words shown = words;
    std::istringstream stream(line);
    for (std::string word; stream >> word;) {
      const bool is_file = word.ends_with(".csv");
      words.push_back(is_file ? (folder_ / word).string() : word);
      shown.push_back(is_file ? folder_.shown(word) : word);
    }
    for (const std::string& word : runtime_flags()) shown.push_back(words.emplace_back(word));
    std::ranges::transform(shown, shown.begin(), quoted_for_a_shell);
    fmt::print("$ {}\n", fmt::join(shown, " "));
    if (std::fflush(stdout) != 0)  // The command reports on standard error, which has no buffer.
      throw std::system_error(errno, std::generic_category(), "cannot write standard output");

    std::vector<char*> arguments(words.size());
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    const std::array commands{track_command(), calibrate_command(), score_command(), transform_command()};
    if (dispatch(commands, "", static_cast<int>(arguments.size()), arguments.data()) != kDone)
      throw std::runtime_error("the demo's " + words[1] + " did not use every row");
  }

  const DemoOptions& options_;
  Runtime runtime_{options_.runtime};  // First, so that a back end that is missing leaves no folder behind
  Folder folder_{options_.folder};
};

}  // namespace
}  // namespace fusegrad::cli::demo

namespace fusegrad::cli {

Command demo_command() {
  const auto options = std::make_shared<demo::DemoOptions>();
  return {.name = "demo",
          .summary = "A simulated fleet is tracked and calibrated, and then learns from a loss node",
          .examples = {"fusegrad demo", "fusegrad demo --folder fleet"},
          .flags = flags_of(*options, {{"--folder", &options->folder, "Keep the files in this new folder"}}),
          .run = [options] { return demo::Story(*options).tell(); }};
}

}  // namespace fusegrad::cli
