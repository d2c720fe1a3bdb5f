// The Hugging Face hub's HTTP API.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "hub/repository.h"
#include "net/http_client.h"

namespace rung {

/// A hub that is out of reach or busy throws TransportError. A refusal throws Error, with the fix.
class HubClient {
 public:
  /// Gets each piece of a file, with the position of its first byte.
  using FileSink = std::function<void(std::uint64_t position, std::string_view piece)>;

  HubClient();

  /// The files at the commit that the main branch points to now.
  Repository list(const std::string& id);

  /// Asks for the hash and size of a file that was listed without them.
  void identify(const Repository& repository, RepositoryFile& file);

  /// Tries once to fetch `file` from `offset` on, or only as far as `end`. A server may start from
  /// an earlier position, and go on to a later one.
  void download(const Repository& repository, const RepositoryFile& file, std::uint64_t offset,
                const FileSink& sink, std::optional<std::uint64_t> end = {});

 private:
  HttpClient::Request request_for(std::string url) const;
  std::string file_url(const Repository& repository, const RepositoryFile& file) const;
  HttpClient::Response send_with_retries(const HttpClient::Request& request, std::string& body);
  bool list_tree(Repository& repository);
  void require_success(const HttpClient::Response& response, std::string_view id,
                       std::string_view path = {}) const;

  std::string endpoint_;
  std::string token_;
  std::chrono::seconds stall_timeout_;
  HttpClient http_;
};

/// The address with rel="next" in a Link header, or empty.
std::string next_page_link(std::string_view link_header);

}  // namespace rung
