#include "cli/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>
#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>
#include "cli/flags.h"
#include "harness/base/text.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> find_project_file() {
  for (fs::path folder = fs::current_path();; folder = folder.parent_path()) {
    if (fs::is_regular_file(folder / "pyproject.toml")) return folder / "pyproject.toml";
    if (!folder.has_relative_path()) return std::nullopt;
  }
}

// As they would be typed: a list gives one for each item, and a table "name=value".
std::vector<std::string> texts_of(const toml::node& value, const std::string& prefix = "") {
  std::vector<std::string> texts;
  if (const toml::array* list = value.as_array()) {
    for (const toml::node& item : *list)
      std::ranges::move(texts_of(item, prefix), std::back_inserter(texts));
  } else if (const toml::table* table = value.as_table()) {
    for (const auto& [name, item] : *table)
      std::ranges::move(texts_of(item, std::string(name) + "="), std::back_inserter(texts));
  } else {
    texts.push_back(prefix +
                    value.value_or((std::ostringstream() << toml::node_view(value)).str()));
  }
  return texts;
}

bool is_flag_under(const CLI::App& app, const std::string& flag) {
  return app.get_option_no_throw(flag) != nullptr ||
         std::ranges::any_of(app.get_subcommands({}),
                             [&](const CLI::App* each) { return is_flag_under(*each, flag); });
}

void apply(const std::string& flag, const toml::node& value, const fs::path& folder,
           CLI::App& command) {
  CLI::Option* option = command.get_option_no_throw(flag);
  if (option == nullptr || option->count() > 0) return;
  const bool is_path = option->get_type_name() == "DIR" || option->get_type_name() == "FILE";
  std::vector<std::string> texts = texts_of(value);
  // The flag's default would otherwise stand, as if the key were not there.
  if (texts.empty()) throw UsageError(fmt::format("{} is empty", flag.substr(2)));
  for (std::string& text : texts) text = is_path ? fs::proximate(folder / text).string() : text;
  give_flag(*option, texts);
}

}  // namespace

std::vector<std::string> apply_project_defaults(const CLI::App& root, CLI::App& command) {
  const std::optional<fs::path> file = find_project_file();
  if (!file) return {};
  std::vector<std::string> targets;
  try {
    const toml::table project = toml::parse_file(file->string());
    const toml::table* table = project["tool"]["rankcheck"].as_table();
    if (table == nullptr) return {};
    for (const auto& [key, value] : *table) {
      std::string flag = "--" + std::string(key);
      std::ranges::replace(flag, '_', '-');
      if (flag == "--targets") {
        targets = texts_of(value);
      } else if (is_flag_under(root, flag) && flag != "--help" && flag != "--version") {
        apply(flag, value, file->parent_path(), command);
      } else {
        throw UsageError(fmt::format(
            "[tool.rankcheck] has no key {}; write targets, or a flag without its dashes",
            key.str()));
      }
    }
  } catch (const toml::parse_error& error) {
    throw UsageError(
        fmt::format("{}:{}: {}", file->string(), error.source().begin.line, error.description()));
  } catch (const std::runtime_error& error) {
    throw UsageError(fmt::format("{}: {}", file->string(), error.what()));
  }
  for (std::string& target : targets) {
    const std::string source = target.substr(0, target.find("::"));
    if (source.ends_with(".py") || source.ends_with(".so"))
      target = (file->parent_path() / target).string();
  }
  return targets;
}

}  // namespace rankcheck
