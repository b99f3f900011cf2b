#include <algorithm>
#include <map>

#include <fmt/ranges.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include "host/python/tables.hpp"

namespace fusegrad::python {
namespace {

host::Use use_named(std::string_view name) {
  static const std::map<std::string_view, host::Use> kUses{
      {"gradients", host::kForGradients}, {"fuse", host::kForFuse},           {"track", host::kForTrack},
      {"to_common", host::kForTransform}, {"associate", host::kForAssociate}, {"channel", host::kForChannel},
      {"arrays", host::kForArrays},       {"tracker", host::kForTracker}};
  return kUses.at(name);
}

std::string_view keyword_of(const host::OptionInfo& option) {
  return option.keyword.empty() ? option.name : option.keyword;
}

/// Takes one text with commas, a list of texts and whole numbers, or a mapping, which gives KEY=VALUE.
void read_words(std::string_view keyword, nb::handle value, std::vector<std::string>& words) {
  const auto refuse = [&] {
    throw std::invalid_argument(
        fmt::format("{} is a list of names or axis numbers, such as ['x', 'y'] or [0, 2], not {}", keyword,
                    nb::repr(value).c_str()));
  };
  if (nb::hasattr(value, "items") && !nb::hasattr(value, "dtype")) {
    for (const nb::handle pair : value.attr("items")())
      words.push_back(fmt::format("{}={}", nb::str(pair[0]).c_str(), nb::str(pair[1]).c_str()));
    return;
  }
  if (keyword == "std" && nb::hasattr(value, "__float__"))
    return words.push_back(nb::cast<std::string>(nb::str(value)));
  if (!nb::isinstance<nb::iterable>(value)) refuse();
  for (const nb::handle word :
       nb::isinstance<nb::str>(value) ? value.attr("split")(",") : nb::borrow(value)) {
    if (nb::isinstance<nb::str>(word)) {
      words.push_back(nb::cast<std::string>(word));
    } else if (int number = 0;
               !nb::isinstance<bool>(word) && nb::hasattr(word, "__index__") && nb::try_cast(word, number)) {
      words.push_back(std::to_string(number));
    } else {
      refuse();
    }
  }
}

void set_field(std::string_view keyword, const host::Field& field, nb::handle value) {
  const auto set = [&]<class Place>(const Place& place) {
    if constexpr (std::is_same_v<Place, host::Choice>) {
      if (std::ranges::count(place.words, nb::str(value).c_str()) == 0) {
        throw std::invalid_argument(fmt::format("{} must be '{}', not {}", keyword,
                                                fmt::join(place.words, "' or '"), nb::repr(value).c_str()));
      }
      place.set(nb::str(value).c_str());
    } else if constexpr (std::is_same_v<Place, bool*>) {
      *place = static_cast<bool>(nb::bool_(value));
    } else if constexpr (std::is_same_v<Place, host::Source*>) {
      *place = source_of(value);
    } else if constexpr (std::is_same_v<Place, std::vector<std::string>*>) {
      read_words(keyword, value, *place);
    } else if constexpr (std::is_same_v<Place, std::vector<double>*>) {
      if (!nb::try_cast(value, *place)) *place = {nb::cast<double>(value)};
    } else if constexpr (std::is_same_v<Place, double*> || std::is_same_v<Place, std::optional<double>*>) {
      const bool is_number = nb::isinstance<nb::float_>(value) || nb::isinstance<nb::int_>(value);
      *place = nb::cast<double>(is_number
                                    ? nb::borrow(value)
                                    : nb::module_::import_("fusegrad._base.times").attr("as_seconds")(value));
    } else {
      *place = nb::cast<std::remove_pointer_t<Place>>(value);
    }
  };
  try {
    std::visit(set, field);
  } catch (const nb::cast_error&) {
    throw nb::type_error(fmt::format("{} cannot be {}", keyword, nb::repr(value).c_str()).c_str());
  }
}

/// The operation may have its cost, its models' parameters and its poses already.
void set_options(Operation& operation, const nb::dict& keywords) {
  host::Options options = options_of("arrays", keywords);
  options.steps.motion.parameters = operation.motion.parameters;
  host::resolve(options);
  operation.fusion = options.job.through;
  operation.within = options.job.within;
  operation.names = options.steps.names;
  operation.sensors = host::sensors_of(options, operation.names);
  operation.motion = options.steps.motion;
}

/// Spells each option that an error marks as its keyword, and keeps the type of a mistake in an expression.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const host::OptionError& error) {
    if (error.cause) std::rethrow_exception(error.cause);
    std::string text = error.what();
    if (text.starts_with("`set`")) text.replace(0, 5, "params");
    PyErr_SetString(PyExc_ValueError, text.c_str());
  }
}

}  // namespace

host::Options options_of(std::string_view use, const nb::dict& keywords) {
  host::Options options(use_named(use));
  const std::vector<host::OptionInfo> known = host::options_for(options.use);
  for (const auto [key, value] : keywords) {
    const auto keyword = nb::cast<std::string_view>(key);
    const auto option = std::ranges::find(known, keyword, keyword_of);
    if (option == known.end())
      throw nb::type_error(fmt::format("there is no keyword '{}' here", keyword).c_str());
    if (value.is_none() || (nb::isinstance<nb::str>(value) && nb::len(value) == 0)) continue;
    set_field(keyword, option->field(options), value);
    options.given.emplace(option->name);
  }
  return options;
}

host::Source source_of(nb::handle given) {
  return nb::isinstance<host::Source>(given) ? nb::cast<host::Source>(given)
                                             : host::Source(nb::cast<std::string>(given));
}

std::map<Id, SenderCalibration> calibrations_of(const nb::dict& senders) {
  using Numbers = std::vector<double>;
  std::map<Id, SenderCalibration> all;
  for (const auto [sender, own] : senders) {
    all[nb::cast<Id>(sender)] = {
        nb::cast<Numbers>(own[0]), nb::cast<Numbers>(own[1]),     nb::cast<double>(own[2]),
        nb::cast<Numbers>(own[3]), nb::cast<std::string>(own[4]), nb::cast<Parameters>(own[5]),
        nb::cast<Numbers>(own[6]), nb::cast<double>(own[7]),      nb::cast<double>(own[8])};
  }
  return all;
}

void bind_keywords(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.attr("USUAL_MOTION") = host::kUsualMotion;
  module.def("set_options", &set_options);
  module.def("keywords", [](std::string_view use) {
    std::vector<std::string_view> names;
    for (const host::OptionInfo& option : host::options_for(use_named(use)))
      names.push_back(keyword_of(option));
    return names;
  });
}

}  // namespace fusegrad::python
