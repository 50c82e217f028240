// The command line of an example: operands, switches, and options that take a value.
#pragma once

#include <charconv>
#include <cstdint>
#include <iostream>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

/// A fault in the command line, as against one met while running.
struct usage_error : std::invalid_argument {
    using std::invalid_argument::invalid_argument;
};

/// Among the `known`, "--name!" is a switch, and "--name*" may be given more than once.
class command_line {
public:
    command_line(int argc, char** argv, const std::set<std::string>& known) {
        for (int at = 1; at < argc; ++at) {
            const std::string word = argv[at];
            const std::size_t equals = word.find('=');
            const std::string name = word.substr(0, equals);
            if (word == "--help") {
                wants_help = true;
            } else if (!word.starts_with("--")) {
                operands.push_back(word);
            } else if (known.contains(word + '!')) {
                values_[word].emplace_back();
            } else if (known.contains(name + '!')) {
                throw usage_error(name + " takes no value");
            } else if (!known.contains(name) && !known.contains(name + '*')) {
                throw usage_error("unknown option " + name);
            } else if (equals == std::string::npos && ++at == argc) {
                throw usage_error(name + " needs a value");
            } else if (values_.contains(name) && known.contains(name)) {
                throw usage_error(name + " is given twice");
            } else {
                values_[name].push_back(equals == std::string::npos ? argv[at]
                                                                    : word.substr(equals + 1));
            }
        }
    }

    [[nodiscard]] std::optional<std::string> text(const std::string& name) const {
        const auto found = values_.find(name);
        return found == values_.end() ? std::nullopt : std::optional(found->second.front());
    }

    [[nodiscard]] std::vector<std::string> texts(const std::string& name) const {
        const auto found = values_.find(name);
        return found == values_.end() ? std::vector<std::string>() : found->second;
    }

    [[nodiscard]] std::optional<std::uint64_t> number(const std::string& name,
                                                      std::uint64_t least = 0,
                                                      std::uint64_t most = UINT64_MAX) const {
        const auto given = text(name);
        if (!given) return {};
        std::uint64_t value = 0;
        const char* const end = given->data() + given->size();
        const auto [stop, error] = std::from_chars(given->data(), end, value);
        if (error == std::errc{} && stop == end && value >= least && value <= most) return value;
        throw usage_error(name + " needs a whole number from " + std::to_string(least) +
                          (most == UINT64_MAX ? " up" : " to " + std::to_string(most)) + ", not '" +
                          *given + "'");
    }

    std::vector<std::string> operands;
    bool wants_help = false;

private:
    std::map<std::string, std::vector<std::string>> values_;
};

/// A complaint may quote a misplaced word, which may be a URI with a password.
inline std::string without_password(std::string text) {
    const std::size_t scheme = text.find("://");
    const std::size_t host = text.rfind('@');
    if (scheme < host && host != std::string::npos)
        text.replace(scheme + 3, host - scheme - 3, "...");
    if (const std::size_t key = text.find("password=", scheme); key != std::string::npos)
        text.erase(key).append("...");
    return text;
}

/// Calls `run` with the command line. A usage error gives status 2, and any other exception 1.
template <class Run>
int run_main(int argc, char** argv, const std::set<std::string>& known, std::size_t operands,
             const std::string& usage, Run run) {
    const std::string program = usage.substr(0, usage.find(' '));
    try {
        const command_line given(argc, argv, known);
        if (given.wants_help) {
            std::cout << "usage: " << usage << '\n';
            return 0;
        }
        if (given.operands.size() < operands) throw usage_error("an operand is missing");
        if (given.operands.size() > operands)
            throw usage_error("unexpected " + given.operands[operands]);
        return run(given);
    } catch (const usage_error& error) {
        std::cerr << program << ": " << without_password(error.what()) << "\nusage: " << usage
                  << '\n';
        return 2;
    } catch (const std::exception& error) {
        std::cerr << program << ": " << error.what() << '\n';
        return 1;
    }
}

}  // namespace example
