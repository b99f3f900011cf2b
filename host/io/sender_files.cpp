#include "host/io/sender_files.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "host/io/cells.hpp"
#include "host/io/covariance_columns.hpp"
#include "host/io/input_error.hpp"
#include "host/io/iso_time.hpp"
#include "host/wire/digits.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::host {
namespace {

constexpr double kEmptyCell = std::numeric_limits<double>::quiet_NaN();

LineReader& at_first_line(LineReader& lines) {
  if (!lines.next()) throw InputError(lines.name(), "the file is empty");
  return lines;
}

/// A table with a row for a sender, in which any cell that is read must be sound.
class SenderTable {
 public:
  SenderTable(const std::string& path, HeaderRule rule)
      : lines_(path), file_(at_first_line(lines_), std::move(rule)) {}

  [[nodiscard]] const Header& header() const { return header_; }
  [[nodiscard]] std::size_t line() const { return file_.line(); }

  bool next() {
    if (!file_.next()) {
      numbers_.finish();
      return false;
    }
    if (const std::string fault = file_.fault_of_width(); !fault.empty()) refuse(fault);
    return true;
  }

  [[nodiscard]] std::string_view cell(Header::Column column) const { return file_.cells()[column]; }

  [[nodiscard]] std::string_view sender() const {
    const std::string_view id = read_id(cell(sender_));
    if (id.empty()) refuse("sender is empty");
    if (!wire::is_utf8(id)) refuse("this is not UTF-8 text; save it as CSV UTF-8");
    return id;
  }

  double number(Header::Column column, bool may_be_a_date = false) {
    auto value = numbers_.read(cell(column));
    if (!value && may_be_a_date) value = read_iso_time(cell(column));
    if (value && std::isfinite(*value)) return *value;
    if (cell(column).empty()) refuse(file_.header()[column] + " is empty");
    refuse(fmt::format("{} is {}, not a finite number written like the file's others", file_.header()[column],
                       excerpt(cell(column))));
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(file_.name(), file_.line(), cause);
  }

 private:
  LineReader lines_;
  CsvReader file_;
  Header header_{file_.header(), file_.name(), file_.line()};
  NumberReader numbers_{file_};
  Header::Column sender_ = header_.require("sender");
};

/// A column NAME_error, beside a calibrated value, is only for people.
bool is_setting(std::string_view name) {
  const auto is_one_of = [&](const char* stem) {
    return name == stem || name.starts_with(std::string(stem) + '_');
  };
  return !name.ends_with("_error") &&
         std::ranges::any_of(std::array{"scale", "bias", "delay", "mount", "process_noise"}, is_one_of);
}

std::string_view missing_from_senders(std::span<const std::string> names) {
  if (std::ranges::count(names, "sender") == 0) return "sender";
  return std::ranges::any_of(names, is_setting) ? "" : "scale, bias_0, delay, mount_0 or process_noise";
}

std::string_view missing_from_poses(std::span<const std::string> names) {
  for (const char* name : {"sender", "time"}) {
    if (std::ranges::count(names, name) == 0) return name;
  }
  return std::ranges::count(names, "pose_0") + std::ranges::count(names, "pose_x") > 0 ? "" : "pose_0";
}

}  // namespace

SenderFile::SenderFile(const std::string& path) {
  SenderTable table(
      path, {missing_from_senders, "a line with the column sender, and scale, bias_0, delay or mount_0"});
  names_.assign(table.header().names().begin(), table.header().names().end());
  header_ = std::make_unique<Header>(names_, path, table.line());
  const auto correct = header_->find("correct");
  while (table.next()) {
    if (std::cmp_less(senders_.number(table.sender()), rows_.size()))
      table.refuse(fmt::format("sender {} already has a row", excerpt(table.sender())));
    if (correct && !table.cell(*correct).empty())
      table.refuse("this version cannot apply a model in the column correct");
    std::vector<double>& row = rows_.emplace_back(names_.size(), kEmptyCell);
    for (Header::Column column = 0; column < names_.size(); ++column) {
      if (is_setting(names_[column]) && !table.cell(column).empty()) row[column] = table.number(column);
      if (names_[column].starts_with("scale") && row[column] <= 0)
        table.refuse(names_[column] + " must be above 0");
      if (names_[column].starts_with("process_noise") && row[column] < 0)
        table.refuse(names_[column] + " must be 0 or more");
    }
  }
}

double SenderFile::delay_of(std::string_view sender) const {
  const auto column = header_->find("delay");
  const auto row = senders_.find(sender);
  return column && row && !std::isnan(rows_[*row][*column]) ? rows_[*row][*column] : 0;
}

std::vector<std::pair<Header::Column, std::size_t>> SenderFile::columns_of(
    const std::string& prefix, std::size_t count, std::span<const std::string> names,
    std::span<const std::string> dropped) const {
  std::vector<std::pair<Header::Column, std::size_t>> found;
  for (const std::string& name : names_) {
    if (!is_setting(name) || !name.starts_with(prefix) ||
        (name == prefix && (prefix == "scale" || count == 1)))
      continue;
    const std::string axis = name.substr(std::min(prefix.size() + 1, name.size()));
    if (std::ranges::count(dropped, axis) > 0) continue;
    const auto named = std::ranges::find(names, axis);
    const std::size_t position =
        named != names.end() ? named - names.begin() : wire::parse_count(axis).value_or(count);
    if (position >= count) {
      header_->refuse(
          fmt::format("the column {} fits no axis; those here are {}_0 to {}_{}{}", name, prefix, prefix,
                      count - 1, names.empty() ? "" : fmt::format(", or by name {}", fmt::join(names, ","))));
    }
    if (std::ranges::count(found, position, &std::pair<Header::Column, std::size_t>::second) > 0)
      header_->refuse(fmt::format("the column {} is the second for its axis", name));
    found.emplace_back(header_->require(name), position);
  }
  return found;
}

std::vector<double> SenderFile::process_noise() const {
  std::vector<Header::Column> columns;
  for (std::size_t i = 0; i < header_->count("process_noise_"); ++i)
    columns.push_back(header_->require(fmt::format("process_noise_{}", i)));
  if (columns.empty() && header_->has("process_noise")) columns = {header_->require("process_noise")};
  std::vector<double> densities(columns.size(), kEmptyCell);
  for (const std::vector<double>& row : rows_) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (std::isnan(densities[i])) densities[i] = row[columns[i]];
      if (!std::isnan(row[columns[i]]) && row[columns[i]] != densities[i])
        header_->refuse(names_[columns[i]] + " belongs to the objects, so it must be the same in every row");
    }
  }
  return std::ranges::any_of(densities, [](double density) { return std::isnan(density); })
             ? std::vector<double>()
             : densities;
}

void SenderFile::apply_to(Steps& steps, std::span<const std::string> kept,
                          std::span<const std::string> dropped) const {
  const std::size_t dim = steps.dim;
  const bool spatial =
      std::ranges::any_of(std::array{"3", "4", "5", "z", "roll", "pitch"},
                          [&](const char* axis) { return header_->has(std::string("mount_") + axis); });
  const std::vector<std::string> mount_axes =
      spatial ? std::vector<std::string>{"x", "y", "z", "roll", "pitch", "yaw"}
              : std::vector<std::string>{"x", "y", "yaw"};
  const auto mount = columns_of("mount", mount_axes.size(), mount_axes, {});
  auto bias = columns_of("bias", dim, kept, dropped);
  if (dim == 1 && header_->has("bias")) bias.emplace_back(header_->require("bias"), 0);
  auto scale = columns_of("scale", dim, kept, dropped);
  const auto common_scale = header_->find("scale");

  SenderColumns& columns = steps.calibration;
  columns = {.dim = dim, .mount_size = mount.empty() ? 0 : mount_axes.size()};
  for (Index row = 0; row < senders_.size(); ++row) {
    const std::size_t sender = steps.number(senders_[row]);
    const auto fill = [&](std::vector<double>& to, std::size_t width, const auto& from) {
      for (const auto& [column, position] : from) {
        if (!std::isnan(rows_[row][column])) to[sender * width + position] = rows_[row][column];
      }
    };
    fill(columns.bias, dim, bias);
    fill(columns.scale, dim, scale);
    fill(columns.mount, columns.mount_size, mount);
    columns.delay[sender] = delay_of(senders_[row]);
    if (!common_scale || std::isnan(rows_[row][*common_scale])) continue;
    for (double& factor : std::span(columns.scale).subspan(sender * dim, dim))
      factor *= rows_[row][*common_scale];
  }
  if (steps.process_noise.empty()) steps.process_noise = process_noise();
}

std::shared_ptr<const PoseTable> read_poses(const std::string& path, Numbering& senders) {
  SenderTable table(path, {missing_from_poses, "a line with the columns sender, time and pose_0"});
  const PoseColumns columns(table.header());
  const Header::Column time_column = table.header().require("time");
  std::vector<Index> sender;
  std::vector<double> time;
  EstimateColumns poses;
  std::vector<double> cov;
  while (table.next()) {
    sender.push_back(senders.number(table.sender()));
    time.push_back(table.number(time_column, true));
    for (const Header::Column column : columns.mean) poses.mean.push_back(table.number(column));
    if (columns.cov.empty()) continue;
    fill_covariance(columns.cov, columns.mean.size(), cov,
                    [&](const CovarianceEntry& entry) { return table.number(entry.column); });
    if (!std::ranges::all_of(cov, [](double entry) { return std::isfinite(entry); }))
      table.refuse("the pose's covariance overflows");
    poses.cov.insert(poses.cov.end(), cov.begin(), cov.end());
  }
  return std::make_shared<const PoseTable>(static_cast<int>(columns.mean.size()), sender, time, poses.mean,
                                           poses.cov);
}

}  // namespace fusegrad::host
