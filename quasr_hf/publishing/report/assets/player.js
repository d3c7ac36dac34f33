// One player for the page, so that two clips never sound at once.

const player = element("audio", { id: "player" });
document.body.append(player);
let playButton = null;

const soundOf = (key) => byId(`sound-${key}`);

function togglePlaying(key, button) {
  const wasPlaying = button === playButton;
  stopPlaying();
  if (wasPlaying || !soundOf(key)) return;
  playButton = button;
  button.classList.add("playing");
  player.src = `data:audio/mpeg;base64,${soundOf(key).textContent}`;
  player.play().catch(() => {}); // it rejects whenever the next clip interrupts this one
}

function stopPlaying() {
  player.pause();
  playButton?.classList.remove("playing");
  playButton = null;
}

player.addEventListener("ended", stopPlaying);
for (const button of document.querySelectorAll("[data-sound]")) {
  button.addEventListener("click", () => togglePlaying(button.dataset.sound, button));
}
