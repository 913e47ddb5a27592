// Starts Chromium, or Firefox if $PAGE_BROWSER says so. $CHROMIUM and $FIREFOX name other programs.
import { execFileSync } from "node:child_process";
import { chromium, firefox } from "playwright-core";

export const isFirefox = process.env.PAGE_BROWSER === "firefox";

function onPath(name) {
  return execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
}

export function launch() {
  // This channel drives an ordinary Firefox, through WebDriver BiDi.
  if (isFirefox) return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr") });
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath("chromium"), args: ["--disable-gpu", "--disable-quic"] });
}
