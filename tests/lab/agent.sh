#!/usr/bin/env bash
# Start the real Codex, Copilot or Gemini CLI against model_api.py, in the folder work/NAME
# and a new session of a private tmux server. Wait for its prompt, and print the pane id.
#
#   AGENT_BIN=/path/to/node_modules/.bin ./agent.sh codex|copilot|gemini NAME [arguments]
#
# The network, LAB, LAB_API, LAB_ENV and LAB_SIZE are as for claude.sh. LAB_DIR names another
# folder under work/, and LAB_READY the words to wait for, where a setting changes the prompt.
# Codex leaves a server and an updater running, whose pids are in
# $LAB/home/.codex/app-server-daemon/*.pid.
set -euo pipefail

engine=${1:?usage: agent.sh ENGINE NAME [arguments]} name=${2:?} && shift 2
# shellcheck source=tests/lab/launch.sh
source "$(dirname "$0")/launch.sh"
api=${LAB_API:-http://127.0.0.1:8080} key=made-up-key folder=$home/work/${LAB_DIR:-$name}

mkdir -p "$folder" "$home/.$engine" "$lab/bin" "$lab/tmp"
ln -sfn "$(realpath "${AGENT_BIN:?set AGENT_BIN to the folder of the executables}/$engine")" "$lab/bin/$engine"
ln -sfn "$(command -v node)" "$lab/bin/node"

case $engine in
codex)
    ready="· ~/work/" settings=("MOCK_API_KEY=$key") config=$home/.codex/config.toml
    grep -qs mock "$config" || cat - <(cat "$config" 2>/dev/null) >"$config.new" <<TOML
model_provider = "mock"
check_for_update_on_startup = false
# The sandbox makes a .git wherever it may write. One in /tmp would put every other lab in a repository.
sandbox_workspace_write.exclude_slash_tmp = true
[model_providers.mock]
name = "Mock"
base_url = "$api/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
TOML
    [[ ! -e $config.new ]] || mv "$config.new" "$config"
    grep -qF "\"$folder\"" "$config" || printf '[projects."%s"]\ntrust_level = "trusted"\n' "$folder" >>"$config"
    ;;
copilot)
    ready="/ commands"
    settings=(COPILOT_OFFLINE=true COPILOT_MODEL=gpt-4.1 "COPILOT_PROVIDER_BASE_URL=$api/$name/v1" "COPILOT_PROVIDER_API_KEY=$key")
    [[ -e $home/.copilot/config.json ]] || echo "{\"trustedFolders\": [\"$home/work\"]}" >"$home/.copilot/config.json"
    ;;
gemini)
    ready="Type your message" settings=("GEMINI_API_KEY=$key" "GOOGLE_GEMINI_BASE_URL=$api/$name")
    [[ -e $home/.gemini/settings.json ]] || cat >"$home/.gemini/settings.json" <<JSON
{"security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
 "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1},
 "privacy": {"usageStatisticsEnabled": false}}
JSON
    ;;
esac
launch "$name" "$folder" "clear; $engine ${*@Q}" "$ready" "${settings[@]}"
