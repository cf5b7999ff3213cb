// Redraws one of the visible charts, in turn by `step`, and resolves to the milliseconds until it is painted.
async (step) => {
  const plots = [...document.querySelectorAll(".wc-page:not(.wc-hidden) .js-plotly-plot:not([hidden])")];
  const plot = plots[step % plots.length];
  const start = performance.now();
  // A new revision makes plotly treat the data as changed.
  await Plotly.react(plot, plot.data, { ...plot.layout, datarevision: start });
  await new Promise(requestAnimationFrame);
  // A message posted from a frame is handled once that frame is laid out and painted.
  const channel = new MessageChannel();
  await new Promise((resolve) => {
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(null);
  });
  return performance.now() - start;
}
