#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "rankcheck/check.h"

// The values of flags, as people type them. Each function throws UsageError with what to write.
namespace rankcheck {

// "2,3,5-8"
std::vector<int> parse_numbers(const std::string& text, int least, int most);
// "90s", "1h30m", "250ms", or plain seconds.
Seconds parse_duration(const std::string& text);
// "d=16", "d=8,16,k=1-4"
std::map<std::string, Domain> parse_dims(const std::string& text);
std::map<std::string, Domain> parse_mesh(const std::string& text);
std::vector<Dtype> parse_dtypes(const std::string& text);
std::set<std::string> parse_properties(const std::string& text);

// "2/8". Shards count from 0 or from 1, so 0/8 is 8/8.
Shard parse_shard(const std::string& text);

// "95", "95%" or "0.95", as a share.
double parse_score(const std::string& text);

}  // namespace rankcheck
