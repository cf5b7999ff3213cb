// Tornado accepts a POST that repeats this cookie, which Voila's page handler does not set. Without
// it, the request to shut down a closed tab's kernel is refused. The widget's script includes this too.
function ensureXsrfToken(path) {
  const readCookie = () => document.cookie.match(/\b_xsrf=([^;]*)/)?.[1];
  if (!readCookie()) document.cookie = `_xsrf=${crypto.getRandomValues(new Uint32Array(4)).join("-")}; path=${path}; samesite=strict`;
  return readCookie() ?? "";
}
