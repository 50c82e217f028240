// Reads a recording of OTP's supervisors. README.md in this folder gives the format.
#pragma once

#include <algorithm>
#include <charconv>
#include <istream>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace otp {

using words = std::vector<std::string>;

struct step {
    int line = 0;
    words command;
    std::string outcome;  ///< "RESULT | EVENTS | RUNNING", or empty if the step is not observed.
};

struct scenario {
    std::string tree;
    std::string number;
    std::vector<step> steps;
};

struct recording {
    std::vector<scenario> scenarios;
    std::string fault;  ///< Why the file is malformed, if it is.
};

inline std::string join(const words& parts) {
    std::string text;
    for (const std::string& part : parts) text.append(text.empty() ? "" : " ").append(part);
    return text;
}

inline std::optional<int> to_count(std::string_view text) {
    int value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size() || value < 0) return {};
    return value;
}

/// The K of "name#K".
inline std::optional<int> key_of(std::string_view label) {
    const std::size_t hash = label.find('#');
    return hash == std::string_view::npos ? std::nullopt : to_count(label.substr(hash + 1));
}

inline bool is_one_of(const std::string& word, std::initializer_list<std::string_view> choices) {
    return std::find(choices.begin(), choices.end(), word) != choices.end();
}

inline bool is_well_formed(const words& command) {
    const std::string& verb = command.front();
    if (verb == "boot" || verb == "stop") return command.size() == 1;
    if (verb == "terminate" || verb == "restart") return command.size() == 2;
    if (verb == "add") return command.size() == 2 && key_of(command[1]);
    if (verb == "wait") return command.size() == 2 && to_count(command[1]).value_or(-1) >= 0;
    if (verb == "exit") {
        return command.size() == 3 && is_one_of(command[2], {"crash", "normal", "shutdown"});
    }
    return verb == "plan" && command.size() > 2 &&
           std::all_of(command.begin() + 2, command.end(), [](const std::string& outcome) {
               return is_one_of(outcome, {"fail", "ignore"});
           });
}

/// Returns what is wrong with the line, if anything.
inline std::string add_step(scenario& to, const words& line, int number) {
    const auto arrow = std::find(line.begin(), line.end(), "=>");
    const words command(line.begin(), arrow);
    if (command.empty() || !is_well_formed(command)) return "not a step";
    const words outcome(arrow == line.end() ? arrow : arrow + 1, line.end());
    if (is_one_of(command.front(), {"plan", "wait"})) {
        if (arrow != line.end()) return "this step has no outcome";
    } else if (std::count(outcome.begin(), outcome.end(), "|") != 2 || outcome[1] != "|") {
        return "expected STEP => RESULT | EVENTS | RUNNING";
    }
    to.steps.push_back({number, command, join(outcome)});
    return {};
}

/// A line ends with LF, CRLF or CR.
inline bool read_line(std::istream& in, std::string& text) {
    text.clear();
    char letter = 0;
    while (in.get(letter) && letter != '\n' && letter != '\r') text += letter;
    if (in && letter == '\r' && in.peek() == '\n') in.ignore();
    return in || !text.empty();
}

inline recording read_recording(std::istream& in, const std::set<std::string>& trees) {
    recording read;
    bool in_scenario = false;
    int number = 0;
    for (std::string text; read_line(in, text);) {
        if (++number == 1 && text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
        words line;
        std::istringstream split(text);
        for (std::string word; split >> word;) line.push_back(word);

        std::string fault;
        if (line.empty()) {
            in_scenario = false;
        } else if (line.front() == "scenario") {
            in_scenario = line.size() == 3 && trees.contains(line[1]);
            if (in_scenario) read.scenarios.push_back({line[1], line[2], {}});
            if (!in_scenario) fault = "expected scenario TREE NUMBER, with a tree of trees.txt";
        } else if (!line.front().starts_with('#')) {
            fault = in_scenario ? add_step(read.scenarios.back(), line, number)
                                : "a step outside a scenario";
        }
        if (fault.empty()) continue;
        return {{},
                "line " + std::to_string(number) + ": " + fault + ": " + join(line).substr(0, 80)};
    }
    if (in.bad()) return {{}, "it cannot be read"};
    if (read.scenarios.empty()) return {{}, "it holds no scenario"};
    for (const scenario& each : read.scenarios) {
        const auto boots = std::count_if(each.steps.begin(), each.steps.end(),
                                         [](const step& one) { return one.command[0] == "boot"; });
        if (boots != 1)
            return {{}, "scenario " + each.tree + " " + each.number + " must boot once"};
    }
    return read;
}

}  // namespace otp
