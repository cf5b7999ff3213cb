const MIN_EPOCHS_PER_SECOND = 5; // slow enough to follow a boundary
const MAX_PLAYBACK_SECONDS = 20; // a longer training plays faster

function renderPlayer(model, el) {
  const getEpochCount = () => model.get("bounds")[1];
  const getEpoch = () => Math.min(model.get("value"), getEpochCount()) || model.get("best_epoch");
  let playback = null;

  function setPlayback(value) {
    playback = value;
    toggle.textContent = playback ? "Pause" : "Play";
  }
  function showEpoch(epoch) {
    setPlayback(null);
    model.propose("value", epoch, { continuous: true });
  }
  async function playFrom(firstEpoch) {
    const current = { startTime: performance.now() };
    const rate = Math.max(MIN_EPOCHS_PER_SECOND, getEpochCount() / MAX_PLAYBACK_SECONDS);
    showEpoch(firstEpoch);
    setPlayback(current);
    while (playback === current) {
      const dueEpoch = firstEpoch + Math.floor((rate * (performance.now() - current.startTime)) / 1000);
      const isDrawn = model.get("drawn_value") === model.get("value");
      if (getEpoch() >= getEpochCount() || !el.checkVisibility()) setPlayback(null);
      else if (isDrawn && dueEpoch > getEpoch()) model.propose("value", Math.min(dueEpoch, getEpochCount()));
      await new Promise(requestAnimationFrame);
    }
  }
  function togglePlayback() {
    const isAtEnd = !model.get("value") || getEpoch() >= getEpochCount();
    if (playback) setPlayback(null);
    else playFrom(isAtEnd ? 1 : getEpoch());
  }
  const stepEpoch = (offset) => showEpoch(Math.min(Math.max(getEpoch() + offset, 1), getEpochCount()));

  const toggle = createButton("Play", "Watch the training, epoch by epoch", togglePlayback);
  const slider = createElement("input", { type: "range", min: 1, ariaLabel: "Epoch", oninput: () => showEpoch(slider.valueAsNumber) });
  const readout = createElement("output");
  el.className = "wc-player";
  el.append(
    toggle,
    createButton("Replay", "Play from the first epoch", () => playFrom(1)),
    createButton("‹ Step", "Show the previous epoch", () => stepEpoch(-1)),
    createButton("Step ›", "Show the next epoch", () => stepEpoch(1)),
    slider,
    readout,
    createButton("Best epoch", "Show the weights that the training kept", () => showEpoch(0)),
  );
  model.observe(["value", "bounds", "best_epoch"], () => {
    slider.max = getEpochCount();
    slider.value = getEpoch();
    readout.textContent = getEpochCount() ? `epoch ${getEpoch()} of ${getEpochCount()}` : "";
    for (const control of el.querySelectorAll("button, input")) control.disabled = !getEpochCount();
    if (!model.get("value")) setPlayback(null); // another network has been chosen
  });
}
