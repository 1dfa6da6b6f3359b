# modules: cv2
import cv2
import numpy as np

image = cv2.rectangle(np.zeros((400, 400, 3), np.uint8), (50, 50), (200, 300), (0, 0, 255), -1)
print(cv2.imwrite("box.png", cv2.GaussianBlur(image, (5, 5), 0)))
print(cv2.boundingRect(cv2.imread("box.png", cv2.IMREAD_GRAYSCALE)))
video = cv2.VideoWriter("box.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 5, (400, 400))
for _ in range(5):
    video.write(image)
video.release()
print(cv2.VideoCapture("box.mp4").get(cv2.CAP_PROP_FRAME_COUNT))
