// A regular file, whose every failure is an exception that names it.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace file_shovel {

class File {
public:
    /// Without O_NONBLOCK, opening a named pipe would wait before it could be refused.
    File(std::string path, int flags)
        : path_(std::move(path)),
          fd_(check(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666), "open")) {}
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File() { ::close(fd_); }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

    [[nodiscard]] std::uint64_t size() const {
        const struct stat facts = examine();
        if (!S_ISREG(facts.st_mode)) throw std::runtime_error(path_ + " is not a regular file");
        return static_cast<std::uint64_t>(facts.st_size);
    }

    /// Whether its path still leads to it.
    [[nodiscard]] bool is_in_place() const {
        const struct stat own = examine();
        struct stat named{};
        return ::stat(path_.c_str(), &named) == 0 && named.st_dev == own.st_dev &&
               named.st_ino == own.st_ino;
    }

    /// Shorter than `size` only at the file's end.
    [[nodiscard]] std::string read(std::uint64_t offset, std::size_t size) const {
        std::string bytes(size, '\0');
        std::size_t filled = 0;
        for (ssize_t got = 1; got > 0 && filled < size; filled += static_cast<std::size_t>(got)) {
            got = check(
                ::pread(fd_, &bytes[filled], size - filled, static_cast<off_t>(offset + filled)),
                "read");
        }
        bytes.resize(filled);
        return bytes;
    }

    void write(std::uint64_t offset, std::string_view bytes) const {
        while (!bytes.empty()) {
            const auto put = static_cast<std::size_t>(check(
                ::pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset)), "write to"));
            bytes.remove_prefix(put);
            offset += put;
        }
    }

    /// For a file opened with O_APPEND. It makes one write, and returns where that began and ended.
    [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> append_some(
        std::string_view bytes) const {
        const ssize_t put = check(::write(fd_, bytes.data(), bytes.size()), "write to");
        const off_t end = check(::lseek(fd_, 0, SEEK_CUR), "examine");
        return {static_cast<std::uint64_t>(end - put), static_cast<std::uint64_t>(end)};
    }

    void sync() const { check(::fsync(fd_), "sync"); }
    void truncate(std::uint64_t size) const {
        check(::ftruncate(fd_, static_cast<off_t>(size)), "truncate");
    }

    /// Until it is closed, or the process ends.
    void lock() const {
        if (::flock(fd_, LOCK_EX | LOCK_NB) == 0) return;
        if (errno == EWOULDBLOCK) throw std::runtime_error(path_ + " is in use by another run");
        check(-1, "lock");
    }

private:
    [[nodiscard]] struct stat examine() const {
        struct stat facts{};
        check(::fstat(fd_, &facts), "examine");
        return facts;
    }

    template <class Status>
    Status check(Status status, const char* verb) const {
        if (status >= 0) return status;
        const int cause = errno;
        throw std::system_error(cause, std::generic_category(),
                                "cannot " + std::string(verb) + " " + path_);
    }

    std::string path_;
    int fd_;
};

}  // namespace file_shovel
