// The destination file and its checkpoint, which together say exactly what has been moved.
//
// DESTINATION.checkpoint is one line of fixed width, so that it can be rewritten in place:
//     file_shovel 1 BASE OFFSET GOAL MOVED
// The source's first OFFSET bytes are synced to the destination, from its byte BASE on. GOAL is the
// --delete-after of a run that has not reached it, or 0, and MOVED the lines moved towards it.
#pragma once

#include <filesystem>
#include <optional>
#include <sstream>
#include <string>

#include "file.hpp"

namespace file_shovel {

class Output {
public:
    /// Takes up where the checkpoint left off, or else begins to append. If the files are not as
    /// the checkpoint says, it throws and has changed nothing.
    Output(const File& source, const std::string& path, std::uint64_t goal)
        : data_(path, O_RDWR | O_CREAT | O_APPEND) {
        const std::string record_path = path + ".checkpoint";
        at_.base = data_.size();
        data_.lock();
        for (const std::string& written : {path, record_path, record_path + ".new"}) {
            if (std::filesystem::exists(written) &&
                std::filesystem::equivalent(source.path(), written)) {
                throw std::runtime_error(written + " is the source itself");
            }
        }
        if (!std::filesystem::exists(record_path)) create_record(record_path);
        record_.emplace(record_path, O_RDWR);
        at_ = parse(*record_);
        verify(source);
        if (data_.size() > end()) data_.truncate(end());
        if (at_.goal != goal) at_ = {at_.base, at_.offset, goal, 0};
    }

    /// How much of the source is synced.
    [[nodiscard]] std::uint64_t offset() const noexcept { return at_.offset; }

    /// How many lines an interrupted run with the same goal had moved.
    [[nodiscard]] std::uint64_t moved() const noexcept { return at_.moved; }

    /// When it returns, `lines` are on disk. It only ever appends, so whatever another program does
    /// to the file meanwhile, it overwrites nothing and leaves no hole.
    void append(std::string_view bytes, std::uint64_t lines) {
        expect_size(end());
        std::uint64_t written = end();
        try {
            for (std::string_view rest = bytes; !rest.empty();) {
                const auto [from, to] = data_.append_some(rest);
                if (from != written) throw changed("was changed by another program");
                rest.remove_prefix(to - from);
                written = to;
            }
            data_.sync();
        } catch (const std::system_error&) {
            if (data_.size() == written) data_.truncate(end());
            throw;
        }
        at_.offset += bytes.size();
        at_.moved += at_.goal > 0 ? lines : 0;
        // Not synced: after a power cut, an older record only means that some lines are moved
        // again.
        record_->write(0, format(at_));
    }

    /// The run has ended well, so a later --delete-after counts afresh.
    void close_goal() {
        expect_size(end());
        if (!record_->is_in_place())
            throw std::runtime_error(record_->path() +
                                     " was deleted or replaced during the run, so another run "
                                     "would move every line again");
        at_ = {at_.base, at_.offset, 0, 0};
        record_->write(0, format(at_));
        record_->sync();
    }

private:
    struct checkpoint {
        std::uint64_t base = 0;
        std::uint64_t offset = 0;
        std::uint64_t goal = 0;
        std::uint64_t moved = 0;
    };

    [[nodiscard]] std::uint64_t end() const noexcept { return at_.base + at_.offset; }

    void expect_size(std::uint64_t expected) const {
        if (!data_.is_in_place()) throw changed("was deleted, renamed or replaced");
        const std::uint64_t size = data_.size();
        if (size > expected) throw changed("was appended to by another program");
        if (size < expected) throw changed("was cut short by another program");
    }

    [[nodiscard]] std::runtime_error changed(const char* how) const {
        return std::runtime_error(data_.path() + " " + how + " during the run, after " +
                                  std::to_string(at_.offset) + " bytes of the source were moved");
    }

    static std::string format(const checkpoint& it) {
        std::string text = "file_shovel 1";
        for (const std::uint64_t field : {it.base, it.offset, it.goal, it.moved}) {
            const std::string digits = std::to_string(field);
            text.append(" ").append(20 - digits.size(), '0').append(digits);
        }
        return text + '\n';
    }

    static checkpoint parse(const File& record) {
        const std::string text = record.read(0, 256);
        std::istringstream fields(text);
        std::string word;
        checkpoint it;
        fields >> word >> word >> it.base >> it.offset >> it.goal >> it.moved;
        if (text.starts_with(format(it).substr(0, format(it).size() - 1)) && it.moved <= it.goal)
            return it;
        throw std::runtime_error(record.path() +
                                 " is damaged, or is not a checkpoint of version 1");
    }

    /// It is on disk, whole, before the first byte of data is.
    void create_record(const std::string& path) const {
        const File draft(path + ".new", O_WRONLY | O_CREAT | O_TRUNC);
        draft.write(0, format(at_));
        draft.sync();
        std::filesystem::rename(draft.path(), path);
        File(std::filesystem::absolute(path).parent_path().string(), O_RDONLY | O_DIRECTORY).sync();
    }

    /// What lies past the checkpoint is an interrupted run's, and is cut off, only if it is the
    /// very bytes that come next in the source.
    void verify(const File& source) const {
        const std::string advice =
            "; remove " + record_->path() + " to append the whole source afresh";
        if (source.size() < at_.offset) {
            throw std::runtime_error(source.path() + " has " + std::to_string(source.size()) +
                                     " bytes, shorter than the checkpoint at " +
                                     std::to_string(at_.offset) + advice);
        }
        if (data_.size() < at_.base || data_.size() - at_.base < at_.offset) {
            throw std::runtime_error(data_.path() + " is shorter than its checkpoint says" +
                                     advice);
        }
        const std::uint64_t sample = std::min(at_.offset, chunk);
        if (!matches(source, 0, sample) || !matches(source, at_.offset - sample, at_.offset)) {
            throw std::runtime_error(data_.path() + " was filled from something other than " +
                                     source.path() + advice);
        }
        if (!matches(source, at_.offset, data_.size() - at_.base)) {
            throw std::runtime_error(data_.path() + " has bytes after byte " +
                                     std::to_string(at_.base + at_.offset) + " that are not from " +
                                     source.path() + "; cut them off to resume, or" +
                                     advice.substr(1));
        }
    }

    [[nodiscard]] bool matches(const File& source, std::uint64_t from, std::uint64_t to) const {
        for (; from < to; from += chunk) {
            const auto size = static_cast<std::size_t>(std::min(chunk, to - from));
            if (source.read(from, size) != data_.read(at_.base + from, size)) return false;
        }
        return true;
    }

    static constexpr std::uint64_t chunk = 65'536;

    File data_;
    std::optional<File> record_;
    checkpoint at_;
};

}  // namespace file_shovel
