services:
  retina-screen:
    build: .
    restart: unless-stopped
    environment:
      RETINA_TIME_ZONE: "${RETINA_TIME_ZONE:?set it to the clinic's time zone, such as Europe/Oslo}"
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data

volumes:
  data:
