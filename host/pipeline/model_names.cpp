#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "host/pipeline/job.hpp"

namespace fusegrad::host {

std::set<std::string> words_in(std::string_view text) {
  std::set<std::string> words;
  boost::split(words, text, !(boost::is_alnum() || boost::is_any_of("_")));
  std::erase_if(words,
                [](const std::string& word) { return word.empty() || boost::is_digit()(word.front()); });
  return words;
}

std::set<std::string> names_in(std::string_view model) {
  return words_in(model.find('=') != std::string_view::npos ? model : "");
}

std::set<std::string> names_in(const Motion& motion) {
  std::set<std::string> names = names_in(motion.model);
  names.merge(names_in(motion.measure));
  return names;
}

}  // namespace fusegrad::host
