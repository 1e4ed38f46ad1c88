// Keeps C++ exceptions out of Rust.
#pragma once

#include <exception>
#include <string>

// Null, or the text of the exception, which lasts until this thread's next one.
template <class Call>
const char* attempt(Call call) noexcept {
    thread_local std::string text;
    try {
        call();
        return nullptr;
    } catch (const std::exception& error) {
        return (text = error.what()).c_str();
    }
}
