// Starts Chromium, or Firefox if $PAGE_BROWSER says so. $CHROMIUM and $FIREFOX name other programs.
import { execFileSync } from "node:child_process";
import { chromium, firefox } from "playwright-core";

export const isFirefox = process.env.PAGE_BROWSER === "firefox";

function onPath(name) {
  return execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
}

export function launch() {
  if (isFirefox) {
    // This channel drives an ordinary Firefox, whose driver cannot choose the colours for one page. So all are dark.
    const firefoxUserPrefs = { "layout.css.prefers-color-scheme.content-override": 0 };
    return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr"), firefoxUserPrefs });
  }
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath("chromium"), args: ["--disable-gpu", "--disable-quic"] });
}
